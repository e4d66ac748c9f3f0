-- name: pruneRecords :execrows
WITH totals AS (DELETE FROM nightjar.totals t WHERE t.run_id = @run_id)
DELETE FROM nightjar.records WHERE ctid = ANY(ARRAY(SELECT r.ctid FROM nightjar.records r WHERE r.run_id = @run_id
    LIMIT 100));

-- name: pruneDifferences :execrows
DELETE FROM nightjar.differences WHERE id IN (
    SELECT d.id FROM nightjar.differences d WHERE least(d.cleared_at, d.resolved_at) < now() - (@age::interval)
        LIMIT 5000);
