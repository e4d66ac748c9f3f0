-- name: deliveryFind :many
SELECT d.id, m.job, m.date, m.kind, d.account, d.recipient, d.state, d.class, d.tries, d.attempts, d.resent, d.receipt,
    d.ready_at, d.due_at, d.settled_at, (d.claimed_by IS NOT NULL)::boolean AS claimed
FROM nightjar.deliveries d JOIN nightjar.mailings m ON m.id = d.mailing_id
WHERE (coalesce(cardinality(@ids::bigint[]), 0) = 0 OR d.id = ANY(@ids::bigint[]))
    AND (@job::text = '' OR m.jobs @> ARRAY[@job::text]) AND (@date::text = '' OR m.date::text = @date::text)
    AND (@account::text = '' OR d.account = @account::text)
    AND (coalesce(cardinality(@states::text[]), 0) = 0 OR d.state = ANY(@states::text[]))
    AND d.id < @before::bigint
    AND (sqlc.narg(as_of)::timestamptz IS NULL OR (d.settled_at > sqlc.narg(as_of)) IS NOT TRUE AND NOT EXISTS (
        SELECT FROM nightjar.attempts a WHERE a.delivery_id = d.id AND a.class = 'retried' AND a.at > sqlc.narg(as_of)))
ORDER BY d.id DESC LIMIT @most::integer;

-- name: historyList :many
SELECT at, holder, class, reply FROM nightjar.attempts WHERE delivery_id = @id ORDER BY at;

-- name: deliveryRevive :many
-- A sent report gets a new generation, and so a new idempotency key, or the provider would drop it as a repeat. Its
-- earlier sending goes into its history.
WITH earlier AS (
    INSERT INTO nightjar.attempts (delivery_id, at, holder, class, reply)
    SELECT s.id, s.settled_at, '', s.class, s.receipt FROM nightjar.deliveries s JOIN nightjar.reports k
        ON k.delivery_id = s.id
    WHERE s.id = ANY(@ids::bigint[]) AND s.state = 'sent' AND s.state = ANY(@states::text[])
)
UPDATE nightjar.deliveries d SET state = 'pending', settled_at = NULL, attempts = 0, tries = 0, sweeps = 0,
    swept_at = NULL,
    ready_at = statement_timestamp(), due_at = statement_timestamp(), receipt = '', failing_since = NULL,
    resent = d.resent + (d.state = 'uncertain')::integer, generation = d.generation + (d.state = 'sent')::integer
WHERE d.id = ANY(@ids::bigint[]) AND d.state = ANY(@states::text[]) AND d.claimed_by IS NULL
    AND EXISTS (SELECT FROM nightjar.reports r WHERE r.delivery_id = d.id FOR KEY SHARE)
RETURNING d.id, d.mailing_id, d.state, d.due_at;

-- name: deliveryCancel :many
UPDATE nightjar.deliveries SET state = 'cancelled', settled_at = statement_timestamp()
WHERE id = ANY(@ids::bigint[]) AND state = ANY(@states::text[]) AND claimed_by IS NULL
RETURNING id, mailing_id, state, due_at;
