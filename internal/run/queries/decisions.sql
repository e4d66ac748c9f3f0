-- name: decisionInsert :one
INSERT INTO nightjar.decisions (job, date, run_key, action, who, why, size)
VALUES (@job, nullif(@date::text, '')::date, @run_key, @action::text, @who, @why, @size) RETURNING id;

-- name: purgeRecord :exec
-- purgeRecord keeps one entry for each date, with the time of its latest purge.
INSERT INTO nightjar.decisions AS d (job, date, run_key, action, who, why, size)
VALUES (@job, @date::date, '', 'purge', '', '', @size)
ON CONFLICT (job, date) WHERE action = 'purge' DO UPDATE SET at = excluded.at, size = d.size + excluded.size;

-- name: decisionGrow :exec
UPDATE nightjar.decisions SET size = size + @more WHERE id = @id;

-- name: lastPause :many
SELECT id, at, who, why FROM nightjar.decisions WHERE job = @job AND date IS NULL AND action = 'pause'
ORDER BY id DESC LIMIT 1;

-- name: decisionsWithin :many
SELECT at, job, coalesce(date::text, '')::text AS date, run_key, action, who, why, size FROM nightjar.decisions d
WHERE job = @job AND (d.date BETWEEN @first::date AND @last::date OR d.date IS NULL AND at >= @start AND at < @finish)
ORDER BY id;
