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

-- name: daysToFold :many
-- daysToFold lists the dates of frequent jobs whose runs have all outlived their outcomes.
SELECT d.job, d.date FROM (SELECT DISTINCT f.job, f.date FROM nightjar.runs f WHERE f.foldable AND f.pruned >= 2) d
WHERE NOT EXISTS (
    SELECT FROM nightjar.runs r WHERE r.job = d.job AND r.date = d.date AND r.foldable AND r.pruned < 2)
    AND EXISTS (SELECT FROM nightjar.runs l WHERE l.job = d.job AND l.date > d.date);

-- name: runsTakeToFold :many
UPDATE nightjar.runs SET foldable = false WHERE job = @job AND date = @date AND foldable AND pruned >= 2 RETURNING *;

-- name: runsDelete :exec
DELETE FROM nightjar.runs WHERE id = ANY(@ids::bigint[]);

-- name: runInsertFolded :exec
INSERT INTO nightjar.runs (key, kind, job, date, account, window_start, window_end, schema_version, scheduled_at,
    opened_at, state, rule, rule_text, counts, finalized_at, finished_at, pruned)
SELECT @key, r.kind, r.job, r.date, r.account, @window_start, r.window_end, r.schema_version, r.scheduled_at,
    r.opened_at, 'finished', r.rule, r.rule_text, @counts, r.finalized_at, r.finished_at, 2
FROM nightjar.runs r WHERE r.id = @newest;
