-- name: workerRegister :exec
INSERT INTO nightjar.workers (id, holder, expires_at) VALUES (@id, @holder, clock_timestamp() + @term::interval);

-- name: workerRenew :execrows
UPDATE nightjar.workers SET expires_at = clock_timestamp() + @term::interval WHERE id = @id;

-- name: workerLeave :exec
DELETE FROM nightjar.workers WHERE id = @id;

-- name: workerRetire :many
DELETE FROM nightjar.workers WHERE id IN (
    SELECT w.id FROM nightjar.workers w WHERE w.expires_at < clock_timestamp() AND w.holder <> @sweeper
    LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id, holder;

-- name: deliveryClaimedBy :many
SELECT id FROM nightjar.deliveries WHERE state = 'pending' AND claimed_by = @worker::bigint;

-- name: deliveryOldestClaims :many
-- deliveryOldestClaims lists the claims among the longest due deliveries. Claims have no index, but one that nobody
-- holds is overtaken by all the others, and so comes to be among these.
SELECT o.id, o.claimed_by::bigint AS worker,
    EXISTS (SELECT FROM nightjar.workers w WHERE w.id = o.claimed_by) AS registered
FROM (SELECT d.id, d.claimed_by FROM nightjar.deliveries d
      WHERE d.state = 'pending' AND d.due_at <= statement_timestamp() ORDER BY d.due_at, d.id LIMIT 10000) o
WHERE o.claimed_by IS NOT NULL;

-- name: deliveryAnyNeglected :one
SELECT EXISTS (SELECT FROM (
    SELECT 1 FROM nightjar.deliveries
    WHERE state = 'pending' AND claimed_by IS NULL AND due_at < statement_timestamp() - @patience::interval
        AND coalesce(swept_at, due_at) < statement_timestamp() - (@patience::interval) * power(2, least(sweeps, 5))
    ORDER BY due_at LIMIT 1) earliest);

-- name: deliverySweep :many
UPDATE nightjar.deliveries SET sweeps = sweeps + 1, swept_at = statement_timestamp()
WHERE id = ANY(ARRAY(
    SELECT n.id FROM nightjar.deliveries n
    WHERE n.state = 'pending' AND n.claimed_by IS NULL AND n.due_at < statement_timestamp() - @patience::interval
        AND coalesce(n.swept_at, n.due_at) < statement_timestamp() - (@patience::interval) * power(2,
            least(n.sweeps, 5))
    ORDER BY n.due_at, n.id LIMIT 100000 FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id, mailing_id, state, due_at;

-- name: providerReserve :many
-- providerReserve takes the fleet's next slot to send, and returns how long it is until then. It returns no row if
-- that slot is over a second away, so that no slot outlives the rate under which it was taken.
INSERT INTO nightjar.provider AS p (last_slot) VALUES (clock_timestamp())
ON CONFLICT (only_row) DO UPDATE SET last_slot = greatest(p.last_slot + @gap::interval, clock_timestamp())
WHERE p.last_slot + @gap::interval <= clock_timestamp() + interval '1 second'
RETURNING (p.last_slot - clock_timestamp())::interval;

-- name: providerQueueRefused :exec
INSERT INTO nightjar.provider (queue_refused_at) VALUES (clock_timestamp())
ON CONFLICT (only_row) DO UPDATE SET queue_refused_at = excluded.queue_refused_at;

-- name: providerBlock :exec
INSERT INTO nightjar.provider (blocked_at, blocked_by) VALUES (clock_timestamp(), @reason)
ON CONFLICT (only_row) DO UPDATE SET blocked_at = excluded.blocked_at, blocked_by = excluded.blocked_by;
