-- name: RegisterJobs :exec
-- RegisterJobs notes when each job was first seen, which is when the clock and the alerts start to expect runs.
INSERT INTO nightjar.jobs (name)
SELECT n FROM unnest(@names::text[]) AS n WHERE NOT EXISTS (SELECT FROM nightjar.jobs j WHERE j.name = n)
ON CONFLICT DO NOTHING;

-- name: JobStatus :one
SELECT first_seen_at, paused FROM nightjar.jobs WHERE name = @name;

-- name: PauseJob :exec
WITH resumed AS (
    UPDATE nightjar.runs r SET resumed_at = now() WHERE r.job = @name AND r.state = 'open' AND NOT @paused::boolean
)
UPDATE nightjar.jobs j SET paused = @paused WHERE j.name = @name;

-- name: jobSetError :exec
UPDATE nightjar.jobs SET error = @error, failed_at = CASE WHEN @error <> '' THEN now() END
WHERE name = @name AND (error <> '' OR @error <> '');

-- name: JobsUnfinished :many
SELECT DISTINCT job FROM nightjar.runs WHERE finished_at IS NULL ORDER BY job;

-- name: RunBefore :many
-- RunBefore returns the job's last run that was worked before a date, if there is one.
SELECT * FROM nightjar.runs WHERE job = @job AND date < @date AND state <> 'skipped' ORDER BY date DESC LIMIT 1;

-- name: runInsert :one
INSERT INTO nightjar.runs (key, kind, job, date, account, window_start, window_end, schema_version, scheduled_at,
    state, rule, wording, finished_at)
VALUES (@key, @kind, @job, @date, @account, @window_start, @window_end, @schema_version, @scheduled_at,
    @state, @rule, (@wording::text)::json, CASE WHEN @state = 'skipped' THEN now() END)
RETURNING *;

-- name: RunByKey :one
SELECT * FROM nightjar.runs WHERE key = @key;

-- name: RunByID :one
SELECT * FROM nightjar.runs WHERE id = @id;

-- name: runLock :one
SELECT * FROM nightjar.runs WHERE id = @id FOR NO KEY UPDATE;

-- name: runLockWhole :one
SELECT * FROM nightjar.runs WHERE id = @id FOR UPDATE;

-- name: RunsOverlapping :many
SELECT * FROM nightjar.runs
WHERE job = @job AND account = @account AND window_start < @window_end AND window_end > @window_start
ORDER BY window_start;

-- name: RunsOnDate :many
SELECT * FROM nightjar.runs WHERE job = @job AND date = @date ORDER BY account;

-- name: RunNewest :many
-- RunNewest returns the job's run with the latest date, if it has any.
SELECT * FROM nightjar.runs WHERE job = @job ORDER BY date DESC LIMIT 1;

-- name: RunsUnfinalized :many
SELECT * FROM nightjar.runs WHERE job = @job AND finished_at IS NULL AND state IN ('open', 'held') ORDER BY date, account;

-- name: RunsUnowned :many
-- RunsUnowned lists the open runs that have no live runner and something that a runner could do.
SELECT r.* FROM nightjar.runs r JOIN nightjar.jobs j ON j.name = r.job
WHERE r.job = @job AND r.finished_at IS NULL AND r.state = 'open' AND NOT j.paused
    AND NOT EXISTS (SELECT FROM nightjar.leases l WHERE l.name = 'run ' || r.key AND l.expires_at > clock_timestamp())
    AND NOT EXISTS (SELECT FROM nightjar.pages p WHERE p.run_id = r.id AND p.kind = 'external' AND p.state IN ('pending', 'leased'))
ORDER BY r.date, r.account;

-- name: runStart :execrows
UPDATE nightjar.runs SET started_at = clock_timestamp() WHERE id = @id AND started_at IS NULL;

-- name: Quieten :exec
-- Quieten makes a run that is not yet finalized send no reports to accounts.
UPDATE nightjar.runs SET quiet = true WHERE id = @id AND finalized_at IS NULL;

-- name: runHold :exec
UPDATE nightjar.runs SET state = 'held', hold = @hold WHERE id = @id AND state = 'open' AND (NOT cancelling OR @failed::boolean);

-- name: runReopen :exec
UPDATE nightjar.runs SET state = 'open', hold = '', cancelling = cancelling OR @cancelling, rule = @rule,
    superseded = array_remove(superseded || rule, @rule), resumed_at = now()
WHERE id = @id;

-- name: runFinalize :exec
UPDATE nightjar.runs SET state = CASE WHEN cancelling THEN 'cancelled' ELSE 'delivering' END, hold = '',
    counts = @counts, finalized_at = clock_timestamp()
WHERE id = @id;

-- name: runsFinish :many
WITH settled AS (
    SELECT r.id FROM nightjar.runs r
    WHERE r.finished_at IS NULL AND r.state IN ('delivering', 'cancelled')
        AND NOT EXISTS (SELECT FROM nightjar.mailing_counts c WHERE c.run_id = r.id AND c.pending > 0)
    FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE nightjar.runs SET finished_at = clock_timestamp(), state = replace(state, 'delivering', 'finished')
WHERE id IN (SELECT id FROM settled) RETURNING *;

-- name: ReopenDeliveries :exec
-- ReopenDeliveries marks as unfinished the runs that have pending reports again.
UPDATE nightjar.runs r SET finished_at = NULL, state = replace(state, 'finished', 'delivering')
WHERE r.finished_at IS NOT NULL AND r.id IN (
    SELECT m.run_id FROM nightjar.mailings m JOIN nightjar.deliveries d ON d.mailing_id = m.id WHERE d.state = 'pending');

-- name: runReports :one
SELECT coalesce(sum(expected), 0)::bigint AS expected, coalesce(sum(sent), 0)::bigint AS sent
FROM nightjar.mailing_counts WHERE run_id = @run_id;
