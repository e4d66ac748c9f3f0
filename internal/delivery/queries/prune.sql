-- name: deliverySpans :many
SELECT m.id, min(d.id)::bigint AS first, max(d.id)::bigint AS last
FROM nightjar.mailings m JOIN nightjar.deliveries d ON d.mailing_id = m.id WHERE m.run_id = @run_id GROUP BY m.id;

-- name: deliveryPrune :exec
-- Failed and uncertain deliveries stay whole for as long as their outcomes do, since an operator may yet retry them.
WITH settled AS (
    SELECT d.id FROM nightjar.deliveries d
    WHERE d.id >= @first AND d.id < @beyond AND (d.mailing_id = @mailing::uuid) IS TRUE
        AND (d.state IN ('sent', 'cancelled') OR @outcomes_too::boolean AND d.state <> 'pending')
    FOR NO KEY UPDATE
), reports AS (
    DELETE FROM nightjar.reports r WHERE r.delivery_id >= @first AND r.delivery_id < @beyond
        AND r.delivery_id IN (SELECT id FROM settled)
), attempts AS (
    DELETE FROM nightjar.attempts a WHERE a.delivery_id >= @first AND a.delivery_id < @beyond
        AND a.delivery_id IN (SELECT id FROM settled)
)
DELETE FROM nightjar.deliveries g WHERE @outcomes_too::boolean AND g.id >= @first AND g.id < @beyond
    AND g.id IN (SELECT id FROM settled);

-- name: mailingsForget :exec
-- mailingsForget drops what a run's mailings said, which may name accounts and payments, once none can be sent again.
UPDATE nightjar.mailings m SET shared = '{}'
WHERE m.run_id = @run_id AND NOT EXISTS (SELECT FROM nightjar.deliveries d WHERE d.mailing_id = m.id);

-- name: talliesFold :exec
-- talliesFold leaves one row per mailing, so a run's counts outlive its deliveries.
WITH gone AS (
    DELETE FROM nightjar.tallies t WHERE t.backend <> 0 AND t.mailing_id IN (SELECT m.id FROM nightjar.mailings m
        WHERE m.run_id = @run_id)
    RETURNING t.*
)
INSERT INTO nightjar.tallies
SELECT mailing_id, max(at), 0, sum(sent), sum(failed), sum(uncertain), sum(cancelled), sum(resent) FROM gone
    GROUP BY mailing_id;
