-- name: registerJobs :exec
-- registerJobs notes when each job was first seen, which is when the clock and the alerts start to expect runs.
INSERT INTO nightjar.jobs (name)
SELECT n FROM unnest(@names::text[]) AS n WHERE NOT EXISTS (SELECT FROM nightjar.jobs j WHERE j.name = n)
ON CONFLICT DO NOTHING;

-- name: jobStatus :one
SELECT first_seen_at, paused FROM nightjar.jobs WHERE name = @name;

-- name: pauseJob :exec
WITH resumed AS (
    UPDATE nightjar.runs r SET resumed_at = now() WHERE r.job = @name AND r.state = 'open' AND NOT @paused::boolean
)
UPDATE nightjar.jobs j SET paused = @paused WHERE j.name = @name;

-- name: jobSetError :exec
UPDATE nightjar.jobs SET error = @error, failed_at = CASE WHEN @error <> '' THEN now() END
WHERE name = @name AND (error <> '' OR @error <> '');

-- name: jobsUnfinished :many
SELECT DISTINCT job FROM nightjar.runs WHERE finished_at IS NULL ORDER BY job;

-- name: runBefore :many
-- runBefore returns the job's last run that was worked before a revision of an occurrence, if there is one.
SELECT * FROM nightjar.runs
WHERE job = @job AND (date, scheduled_at, revision) < (@date::date, @scheduled_at::timestamptz, @revision::integer)
    AND state <> 'skipped'
ORDER BY date DESC, scheduled_at DESC, revision DESC LIMIT 1;

-- name: runInsert :one
INSERT INTO nightjar.runs (key, kind, job, date, account, window_start, window_end, schema_version, scheduled_at,
    revision, foldable, state, rule, rule_text, wording, finished_at)
VALUES (@key, @kind, @job, @date, @account, @window_start, @window_end, @schema_version, @scheduled_at,
    @revision, @foldable, @state, @rule, (@rule_text::text)::json, (@wording::text)::json,
    CASE WHEN @state = 'skipped' THEN now() END)
RETURNING *;

-- name: runDescribe :exec
UPDATE nightjar.runs SET rule_text = (@rule_text::text)::json, wording = (@wording::text)::json WHERE id = @id;

-- name: runRevisions :many
SELECT r.* FROM nightjar.runs first JOIN nightjar.runs r
    ON r.job = first.job AND r.account = first.account AND r.window_end = first.window_end
WHERE first.key = @key AND (r.id = first.id OR r.key = first.key || '~' || r.revision)
ORDER BY r.revision;

-- name: runsByID :many
SELECT * FROM nightjar.runs WHERE id = ANY(@ids::bigint[]) ORDER BY job, scheduled_at, revision, account;

-- name: runsReplace :exec
UPDATE nightjar.runs SET replaced = true WHERE id = ANY(@ids::bigint[]);

-- name: runSetMail :exec
UPDATE nightjar.runs SET mail_at = @mail_at::timestamptz, awaits_mail = @awaits_mail WHERE id = @id;

-- name: runsLockFinalized :exec
SELECT id FROM nightjar.runs WHERE id = ANY(@ids::bigint[]) AND finalized_at IS NOT NULL ORDER BY id FOR NO KEY UPDATE;

-- name: runsMailed :exec
UPDATE nightjar.runs SET awaits_mail = false WHERE id = ANY(@ids::bigint[]) AND awaits_mail;

-- name: runsOpenFrom :one
SELECT EXISTS (SELECT FROM nightjar.runs WHERE job = @job AND date >= @date AND state = 'open');

-- name: runsCountOnDate :one
SELECT count(*) FROM nightjar.runs WHERE job = @job AND date = @date;

-- name: runByKey :one
SELECT * FROM nightjar.runs WHERE key = @key;

-- name: runByID :one
SELECT * FROM nightjar.runs WHERE id = @id;

-- name: runLock :one
SELECT * FROM nightjar.runs WHERE id = @id FOR NO KEY UPDATE;

-- name: runLockWhole :one
SELECT * FROM nightjar.runs WHERE id = @id FOR UPDATE;

-- name: runsOverlapping :many
SELECT * FROM nightjar.runs
WHERE job = @job AND account = @account AND window_start < @window_end AND window_end > @window_start
ORDER BY window_start, revision;

-- name: runsBetween :many
SELECT * FROM nightjar.runs WHERE job = @job AND date BETWEEN @first::date AND @last::date
ORDER BY date, scheduled_at, revision;

-- name: runLastCompleted :many
SELECT * FROM nightjar.runs WHERE job = @job AND state IN ('delivering', 'finished')
ORDER BY date DESC, scheduled_at DESC, revision DESC LIMIT 1;

-- name: runsOnDate :many
SELECT * FROM nightjar.runs WHERE job = @job AND date = @date ORDER BY account;

-- name: runNewest :many
-- runNewest returns the last run of the job's latest occurrence, if it has any.
SELECT * FROM nightjar.runs WHERE job = @job ORDER BY date DESC, scheduled_at DESC, revision DESC LIMIT 1;

-- name: runsUnfinalized :many
SELECT * FROM nightjar.runs WHERE job = @job AND finished_at IS NULL AND state IN ('open', 'held')
    ORDER BY date, account, scheduled_at;

-- name: runsWorkable :many
-- runsWorkable lists the open runs that have something that a runner could do.
SELECT r.* FROM nightjar.runs r JOIN nightjar.jobs j ON j.name = r.job
WHERE r.job = @job AND r.finished_at IS NULL AND r.state = 'open' AND NOT j.paused
    AND NOT EXISTS (SELECT FROM nightjar.pages p
        WHERE p.run_id = r.id AND p.kind = 'external' AND p.state IN ('pending', 'leased'))
ORDER BY r.date, r.account;

-- name: runStart :execrows
UPDATE nightjar.runs SET started_at = clock_timestamp() WHERE id = @id AND started_at IS NULL;

-- name: quieten :exec
-- quieten makes a run that is not yet finalized send no reports to accounts.
UPDATE nightjar.runs SET quiet = true WHERE id = @id AND finalized_at IS NULL;

-- name: runWaiveWarnings :execrows
UPDATE nightjar.runs SET waives_warnings = true WHERE id = @id AND finalized_at IS NULL AND NOT waives_warnings;

-- name: runHold :exec
UPDATE nightjar.runs SET state = 'held', hold = @hold
    WHERE id = @id AND state = 'open' AND (NOT cancelling OR @failed::boolean);

-- name: runReopen :exec
UPDATE nightjar.runs SET state = 'open', hold = '', cancelling = cancelling OR @cancelling, rule = @rule,
    superseded = array_remove(superseded || rule, @rule), resumed_at = now()
WHERE id = @id;

-- name: runFinalize :exec
-- runFinalize keeps the three causes that the pages have given most often.
UPDATE nightjar.runs r SET state = CASE WHEN r.cancelling THEN 'cancelled' ELSE 'delivering' END, hold = '',
    counts = @counts, finalized_at = clock_timestamp(), cause = array_to_string(ARRAY(
        SELECT p.note FROM nightjar.pages p WHERE p.run_id = @id AND p.state = 'done' AND p.note <> ''
        GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3), '; ')
WHERE r.id = @id;

-- name: runIDsDelivering :many
SELECT id FROM nightjar.runs WHERE finished_at IS NULL AND state IN ('delivering', 'cancelled') AND NOT awaits_mail;

-- name: runIDsLock :many
SELECT id FROM nightjar.runs WHERE id = ANY(@ids::bigint[]) AND finished_at IS NULL AND NOT awaits_mail
FOR NO KEY UPDATE SKIP LOCKED;

-- name: runsFinish :many
UPDATE nightjar.runs SET finished_at = clock_timestamp(), state = replace(state, 'delivering', 'finished')
WHERE id = ANY(@ids::bigint[]) RETURNING *;

-- name: runsRevisit :exec
-- runsRevisit sends runs through retention once more, and marks as unfinished those that have pending reports again.
UPDATE nightjar.runs SET pruned = 0,
    finished_at = CASE WHEN id <> ALL(@pending::bigint[]) THEN finished_at END,
    state = CASE WHEN id = ANY(@pending::bigint[]) THEN replace(state, 'finished', 'delivering') ELSE state END
WHERE id = ANY(@ids::bigint[]);

-- name: datesMissed :many
-- datesMissed finds, for each account, the dates up to the latest that have no run: all since its newest run, and any
-- gap since the job was first seen. An account with no run starts at the fresh date. A run from long before the job
-- was seen is a backfill or a trial, and no sign of an outage.
SELECT a.account::text AS account, d.day::date AS date
FROM (SELECT unnest(@accounts::text[]) AS account) a,
    LATERAL (SELECT coalesce(least(max(r.date) + 1, CASE WHEN count(*) > 0
        THEN greatest(min(r.date), @seen::date) END), @fresh::date) AS first
             FROM nightjar.runs r WHERE r.job = @job AND r.account = a.account) known,
    LATERAL (SELECT CASE WHEN known.first < (@seen::date) - 31 THEN least(@seen::date, @latest::date)
        ELSE known.first END AS first) since,
    LATERAL (SELECT since.first + generate_series(0, (@latest::date) - since.first) AS day) d
WHERE NOT EXISTS (SELECT FROM nightjar.runs r WHERE r.job = @job AND r.account = a.account AND r.date = d.day)
ORDER BY 2, 1;
