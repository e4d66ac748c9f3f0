-- name: outboxWrite :exec
-- The deliveries of all the rows come in one array, in which each row has a stretch.
INSERT INTO nightjar.outbox (mailing_id, due_at, deliveries)
SELECT e.mailing_id, e.due_at, (@deliveries::bigint[])[e.first:e.last]
FROM (SELECT unnest(@mailings::uuid[]) AS mailing_id, unnest(@due::timestamptz[]) AS due_at,
    unnest(@firsts::integer[]) AS first, unnest(@lasts::integer[]) AS last) e;

-- name: outboxTake :many
-- outboxTake leases the oldest due rows that together fill a window. It goes by state, so a row that commits late
-- is found like any other.
WITH due AS (
    SELECT id, due_at, cardinality(deliveries) AS size FROM nightjar.outbox
    WHERE due_at <= statement_timestamp() AND leased_until <= clock_timestamp()
    ORDER BY due_at, id LIMIT 100 FOR UPDATE SKIP LOCKED
), taken AS (
    SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS ahead FROM due
)
UPDATE nightjar.outbox o SET leased_until = clock_timestamp() + @term::interval
FROM taken WHERE o.id = taken.id AND taken.ahead < @window_size::bigint
RETURNING o.id, o.mailing_id, o.deliveries;

-- name: outboxDelete :exec
DELETE FROM nightjar.outbox WHERE id = ANY(@ids::bigint[]);

-- name: outboxKeep :exec
UPDATE nightjar.outbox SET deliveries = @deliveries, leased_until = '-infinity' WHERE id = @id;

-- name: anyDue :one
-- anyDue reports whether some message still waits to be published or confirmed.
SELECT EXISTS (SELECT FROM nightjar.outbox WHERE due_at <= statement_timestamp());

-- name: discard :exec
DELETE FROM nightjar.outbox WHERE mailing_id = ANY(@mailings::uuid[]);
