-- name: outboxWrite :copyfrom
INSERT INTO nightjar.outbox (mailing_id, deliveries, due_at) VALUES ($1, $2, $3);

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

-- name: AnyDue :one
-- AnyDue reports whether some message still waits to be published or confirmed.
SELECT EXISTS (SELECT FROM nightjar.outbox WHERE due_at <= statement_timestamp());

-- name: Discard :exec
-- Discard drops the rows of mailings that have nothing pending, as are left when reports go out without a broker.
DELETE FROM nightjar.outbox o
WHERE o.mailing_id IN (SELECT c.id FROM nightjar.mailing_counts c WHERE c.run_id = @run_id AND c.pending = 0);
