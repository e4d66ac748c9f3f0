-- name: sourcesFreeze :many
WITH frozen AS (
    UPDATE nightjar.sources s SET state = 'frozen'
    WHERE s.job = @job AND s.account = @account AND s.window_start = @window_start AND s.state <> 'staged'
    RETURNING s.id
), totals AS (
    DELETE FROM nightjar.totals t WHERE t.source_id = ANY(ARRAY(SELECT id FROM frozen))
)
SELECT id FROM frozen;

-- name: pruneChunks :execrows
DELETE FROM nightjar.chunks WHERE id = ANY(ARRAY(
    SELECT c.id FROM nightjar.chunks c WHERE c.source_id = ANY(@sources::bigint[]) LIMIT 100));

-- name: pruneDifferences :execrows
-- A resolution stays for as long as it keeps a stored record out of matching.
DELETE FROM nightjar.unmatched WHERE id IN (
    SELECT u.id FROM nightjar.unmatched u WHERE least(u.cleared_at, u.resolved_at) < now() - (@age::interval)
        AND NOT EXISTS (SELECT FROM nightjar.sources s WHERE s.id = u.source_id AND s.state = 'live')
    LIMIT 5000);
