-- name: runsCurrent :many
-- runsCurrent picks the runs that are unfinished and each job's most recent. It adds all the runs of a daily job's last
-- date, and the last run of any job's date before, which is the one that has a frequent job's reports.
SELECT u.id FROM nightjar.runs u WHERE u.finished_at IS NULL
UNION
SELECT r.id FROM nightjar.jobs j, LATERAL (
    SELECT id FROM nightjar.runs WHERE job = j.name ORDER BY date DESC, scheduled_at DESC, revision DESC LIMIT 30) r
UNION
SELECT r.id FROM nightjar.jobs j
JOIN nightjar.runs r ON r.job = j.name AND r.date = (SELECT max(l.date) FROM nightjar.runs l WHERE l.job = j.name)
WHERE j.name = ANY(@daily::text[])
UNION
SELECT r.id FROM nightjar.jobs j, LATERAL (
    SELECT b.id FROM nightjar.runs b
    WHERE b.job = j.name AND b.date < (SELECT max(l.date) FROM nightjar.runs l WHERE l.job = j.name)
    ORDER BY b.date DESC, b.scheduled_at DESC, b.revision DESC LIMIT 1) r;

-- name: unlistedStates :many
SELECT state, count(*) AS runs FROM nightjar.runs
WHERE job = @job AND date = @date AND id <> ALL(@listed::bigint[]) GROUP BY 1;

-- name: unlistedCounts :many
SELECT c.key::text AS counter, sum(c.value::bigint)::bigint AS total
FROM nightjar.runs r, jsonb_each_text(r.counts) AS c (key, value)
WHERE r.job = @job AND r.date = @date AND r.id <> ALL(@listed::bigint[]) AND r.counts -> 'candidates' <> '0' GROUP BY 1;

-- name: lastRunWithUntold :many
-- lastRunWithUntold finds the newest of a date's other runs that left an account untold, and counts all such runs.
SELECT key, (counts ->> 'accounts_without_recipient')::bigint AS accounts, count(*) OVER () AS runs FROM nightjar.runs
WHERE job = @job AND date = @date AND id <> @other_than AND counts -> 'accounts_without_recipient' <> '0'
ORDER BY id DESC LIMIT 1;

-- name: mailOwed :many
SELECT job, min(ends_at)::timestamptz AS due FROM nightjar.unmailed WHERE ends_at > now() GROUP BY 1;

-- name: jobsWaiting :many
SELECT job, min(since)::timestamptz AS since FROM nightjar.places
WHERE state <> 'working' AND expires_at > clock_timestamp() GROUP BY 1;

-- name: runsOfJob :many
SELECT id FROM nightjar.runs WHERE (@job::text = '' OR job = @job::text)
    AND (@account::text = '' OR account = @account::text)
    AND (@date::text = '' OR date = nullif(@date::text, '')::date)
ORDER BY date DESC, id DESC OFFSET @skip::integer LIMIT @most::integer;

-- name: runsOfJobCount :one
SELECT count(*) FROM nightjar.runs WHERE (@job::text = '' OR job = @job::text)
    AND (@account::text = '' OR account = @account::text)
    AND (@date::text = '' OR date = nullif(@date::text, '')::date);

-- name: daysOfJob :many
-- daysOfJob sums up each of a job's last dates. A run is in trouble until it has done all its work.
SELECT r.date, count(*) FILTER (WHERE r.state <> 'skipped') AS runs,
    count(*) FILTER (WHERE r.state IN ('open', 'held', 'cancelled')) AS incomplete,
    coalesce(sum((r.counts ->> (@counter::text))::bigint), 0)::bigint AS total
FROM nightjar.runs r
WHERE r.job = @job AND NOT r.replaced
    AND r.date > (SELECT max(l.date) FROM nightjar.runs l WHERE l.job = @job) - (@days::integer)
GROUP BY 1 ORDER BY 1;

-- name: runsDescribe :many
SELECT sqlc.embed(r), coalesce(l.holder, '')::text AS holder,
    m.expected, m.pending, m.sent, m.failed, m.uncertain, m.cancelled, m.resent,
    greatest(r.finalized_at, r.opened_at, m.written_at)::timestamptz AS queued_at
FROM nightjar.runs r
LEFT JOIN nightjar.leases l ON l.name = 'run ' || r.key AND l.expires_at > clock_timestamp(),
LATERAL (
    SELECT coalesce(sum(c.expected), 0)::bigint AS expected, coalesce(sum(c.pending), 0)::bigint AS pending,
        coalesce(sum(c.sent), 0)::bigint AS sent, coalesce(sum(c.failed), 0)::bigint AS failed,
        coalesce(sum(c.uncertain), 0)::bigint AS uncertain, coalesce(sum(c.cancelled), 0)::bigint AS cancelled,
        coalesce(sum(c.resent), 0)::bigint AS resent, min(c.created_at) FILTER (WHERE c.pending > 0) AS written_at
    FROM nightjar.mailing_counts c WHERE c.run_ids @> ARRAY[r.id]) m
WHERE r.id = ANY(@ids::bigint[]) ORDER BY r.job, r.date DESC, r.account, r.scheduled_at DESC, r.revision DESC;

-- name: pagesCounted :many
-- pagesCounted sums the counts of runs that are under way: in all, and over the recent pages that did the work.
SELECT p.run_id, c.key::text AS counter, sum(c.value::bigint)::bigint AS total,
    coalesce(sum(c.value::bigint) FILTER (WHERE p.stage BETWEEN 1 AND 31999
        AND p.ended_at > @since::timestamptz), 0)::bigint AS recent,
    coalesce(min(p.started_at) FILTER (WHERE p.stage BETWEEN 1 AND 31999
        AND p.ended_at > @since::timestamptz), now())::timestamptz AS recent_from
FROM nightjar.pages p, jsonb_each_text(p.counts) AS c (key, value)
WHERE p.run_id = ANY(@ids::bigint[]) AND p.counts <> '{}' GROUP BY 1, 2;

-- name: pagesLastDone :many
SELECT run_id, max(ended_at)::timestamptz AS at FROM nightjar.pages
WHERE run_id = ANY(@ids::bigint[]) AND state = 'done' GROUP BY 1;

-- name: pagesLeft :many
SELECT run_id, count(*) AS pages, bool_or(kind = 'external')::boolean AS external,
    coalesce(max(note) FILTER (WHERE kind <> 'external'), '')::text AS note FROM nightjar.pages
WHERE run_id = ANY(@ids::bigint[]) AND state IN ('pending', 'leased', 'failed') GROUP BY 1;

-- name: fleet :one
SELECT now()::timestamptz AS now,
    coalesce((SELECT date_part('epoch', now() - due_at) FROM nightjar.deliveries
              WHERE state = 'pending' AND claimed_by IS NULL AND due_at <= now() ORDER BY due_at
                  LIMIT 1), 0)::float8 AS oldest_ready,
    coalesce((SELECT date_part('epoch', now() - due_at) FROM nightjar.deliveries
              WHERE state = 'pending' AND due_at <= now() ORDER BY due_at LIMIT 1), 0)::float8 AS oldest_due,
    coalesce((SELECT date_part('epoch', due_at - now()) FROM nightjar.deliveries
              WHERE state = 'pending' AND due_at > now() ORDER BY due_at LIMIT 1), 0)::float8 AS next_due,
    (SELECT count(*) FROM nightjar.workers WHERE expires_at > clock_timestamp())::bigint AS workers,
    coalesce((SELECT p.blocked_by FROM nightjar.provider p
              WHERE p.blocked_at > coalesce((SELECT max(t.at) FROM nightjar.tallies t
                  WHERE t.sent > 0), '-infinity') + interval '1 second'
                  AND p.blocked_at > (SELECT d.ready_at FROM nightjar.deliveries d WHERE d.state = 'pending'
                      ORDER BY d.due_at LIMIT 1)
    ), '')::text AS blocked_by,
    EXISTS (SELECT FROM nightjar.provider
        WHERE queue_refused_at > clock_timestamp() - interval '45 seconds') AS queue_refused;

-- name: settledSince :one
-- settledSince counts the reports that were settled since a moment: the whole fleet's, and one run's own.
SELECT coalesce(sum(greatest(t.sent + t.failed + t.uncertain, 0)), 0)::bigint AS fleet,
    coalesce(sum(greatest(t.sent + t.failed + t.uncertain, 0)) FILTER (
        WHERE t.mailing_id IN (SELECT m.id FROM nightjar.mailings m
            WHERE m.run_ids @> ARRAY[@run_id::bigint])), 0)::bigint AS own
FROM nightjar.tallies t
WHERE t.at >= date_trunc('second', @since::timestamptz);

-- name: reportsReady :one
SELECT count(*) AS reports, coalesce(min(d.ready_at), now())::timestamptz AS since
FROM nightjar.deliveries d
WHERE d.state = 'pending' AND d.due_at <= now() AND d.mailing_id IN (SELECT m.id FROM nightjar.mailings m
    WHERE m.run_ids @> ARRAY[@run_id::bigint]);

-- name: reportFirstDue :many
SELECT d.due_at, d.ready_at FROM nightjar.deliveries d
WHERE d.state = 'pending'
    AND d.mailing_id = ANY(ARRAY(SELECT m.id FROM nightjar.mailings m WHERE m.run_ids @> ARRAY[@run_id::bigint]))
ORDER BY d.due_at LIMIT 1;

-- name: jobsDescribe :many
SELECT name, paused, error, failed_at FROM nightjar.jobs;

-- name: failuresByClass :many
SELECT m.job, d.state, d.class, count(*) AS reports
FROM nightjar.deliveries d JOIN nightjar.mailings m ON m.id = d.mailing_id
WHERE d.state IN ('failed', 'uncertain') GROUP BY 1, 2, 3 ORDER BY 1, 4 DESC;

-- name: burnDown :many
-- burnDown returns how many of a run's reports were settled in each second.
SELECT t.at, sum(t.sent + t.failed + t.uncertain + t.cancelled)::bigint AS settled
FROM nightjar.tallies t JOIN nightjar.mailings m ON m.id = t.mailing_id WHERE m.run_ids @> ARRAY[@run_id::bigint]
    GROUP BY 1 ORDER BY 1;

-- name: noticeList :many
SELECT name, subject, summary, size, level, raised_at, notified_at FROM nightjar.notices WHERE channel = @channel;

-- name: noticePut :exec
INSERT INTO nightjar.notices (channel, name, subject, summary, size, level, raised_at, notified_at)
VALUES (@channel, @name, @subject, @summary, @size, @level, @raised_at, @notified_at)
ON CONFLICT (channel, name, subject) DO UPDATE SET summary = excluded.summary, size = excluded.size,
    level = excluded.level, raised_at = excluded.raised_at, notified_at = excluded.notified_at;

-- name: noticeDelete :exec
DELETE FROM nightjar.notices WHERE channel = @channel AND name = @name AND subject = @subject;

-- name: runsByKey :many
SELECT id FROM nightjar.runs WHERE key = ANY(@keys::text[]);
