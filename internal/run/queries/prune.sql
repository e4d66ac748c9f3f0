-- name: runsToPrune :many
-- runsToPrune lists the finished runs that are old enough for a retention tier and have not been through it.
SELECT id FROM nightjar.runs WHERE pruned = (@tier::smallint) - 1 AND finished_at < now() - (@age::interval)
    ORDER BY id;

-- name: markPruned :exec
UPDATE nightjar.runs SET pruned = @tier WHERE id = @id AND finished_at IS NOT NULL;

-- name: prunePages :execrows
DELETE FROM nightjar.pages WHERE id IN (SELECT p.id FROM nightjar.pages p WHERE p.run_id = @run_id LIMIT 2000);

-- name: pageLatencies :many
SELECT job, kind, pages, took[1]::float8 AS p50, took[2]::float8 AS p95, took[3]::float8 AS p99, took[4]::float8 AS max
FROM (
    SELECT r.job, p.kind, count(*) AS pages, percentile_disc(ARRAY[0.5, 0.95, 0.99, 1])
        WITHIN GROUP (ORDER BY date_part('epoch', p.ended_at - p.started_at)) AS took
    FROM nightjar.pages p JOIN nightjar.runs r ON r.id = p.run_id
    WHERE p.state = 'done' AND r.opened_at > now() - interval '7 days' GROUP BY 1, 2) measured
ORDER BY 1, 2;
