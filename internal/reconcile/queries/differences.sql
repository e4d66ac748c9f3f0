-- name: differenceList :many
SELECT d.id, coalesce(d.type, '')::text AS type, d.job, d.account, r.date, d.side, d.kind, d.reference, d.currency, d.amount,
    d.occurred_at, d.resolved_at, d.resolved_by, d.resolution, p.currency AS partner_currency, p.amount AS partner_amount
FROM nightjar.differences d JOIN nightjar.runs r ON r.id = d.run_id LEFT JOIN nightjar.differences p ON p.id = d.partner_id
WHERE d.id > @after::bigint AND d.type IS NOT NULL
    AND CASE @status::text
        WHEN 'resolved' THEN d.resolved_at IS NOT NULL
        ELSE d.resolved_at IS NULL AND d.cleared_at IS NULL AND (d.listed_at <= now()) = (@status::text = 'open') END
    AND (@job::text = '' OR d.job = @job::text) AND (@account::text = '' OR d.account = @account::text)
    AND (@date::text = '' OR r.date::text = @date::text)
ORDER BY d.id LIMIT @most::integer;

-- name: differenceResolve :many
UPDATE nightjar.differences d SET resolved_at = now(), resolved_by = @who, resolution = @why
WHERE d.resolved_at IS NULL AND d.cleared_at IS NULL
    AND (d.type IS NOT NULL AND d.id = ANY(@ids::bigint[]) OR d.type IS NULL AND d.partner_id = ANY(@ids::bigint[]))
RETURNING d.id;

-- name: differenceCounts :many
SELECT coalesce(CASE WHEN listed_at <= now() THEN type END, '')::text AS type, count(*) AS records
FROM nightjar.differences WHERE job = @job AND cleared_at IS NULL AND resolved_at IS NULL AND type IS NOT NULL
GROUP BY 1 ORDER BY 1;

-- name: totalsOf :many
SELECT currency, kind, sum(records)::bigint AS records, sum(gross)::text AS gross, sum(fees)::text AS fees,
    sum(gross - fees)::text AS net
FROM nightjar.totals WHERE run_id = ANY(@runs::bigint[]) GROUP BY 1, 2 ORDER BY 1, 2;

-- name: datesWithoutDigest :many
SELECT DISTINCT r.date FROM nightjar.runs r
WHERE r.job = @job AND r.opened_at > now() - interval '7 days'
    AND NOT EXISTS (SELECT FROM nightjar.mailings m WHERE m.job = r.job AND m.date = r.date AND m.kind = 'digest')
ORDER BY 1;

-- name: hasLaterOpenRun :one
SELECT EXISTS (SELECT FROM nightjar.runs WHERE job = @job AND finished_at IS NULL AND state = 'open' AND date > @date);

-- name: datesMissed :many
-- datesMissed finds, for each account, the dates up to the latest that have no run: all since its newest run, and any
-- gap since the job was first seen. An account with no run starts at the fresh date. A run from long before the job
-- was seen is a backfill or a trial, and no sign of an outage.
SELECT a.account::text AS account, d.day::date AS date
FROM (SELECT unnest(@accounts::text[]) AS account) a,
    LATERAL (SELECT coalesce(least(max(r.date) + 1, CASE WHEN count(*) > 0 THEN greatest(min(r.date), @seen::date) END), @fresh::date) AS first
             FROM nightjar.runs r WHERE r.job = @job AND r.account = a.account) known,
    LATERAL (SELECT CASE WHEN known.first < (@seen::date) - 31 THEN least(@seen::date, @latest::date) ELSE known.first END AS first) since,
    LATERAL (SELECT since.first + generate_series(0, (@latest::date) - since.first) AS day) d
WHERE NOT EXISTS (SELECT FROM nightjar.runs r WHERE r.job = @job AND r.account = a.account AND r.date = d.day)
ORDER BY 2, 1;
