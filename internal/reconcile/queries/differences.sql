-- name: differenceList :many
SELECT d.id, coalesce(d.type, '')::text AS type, d.job, d.account, d.run_id, d.side, d.kind, d.reference, d.currency,
    d.amount,
    d.occurred_at, d.resolved_at, d.resolved_by, d.resolution, p.currency AS partner_currency,
        p.amount AS partner_amount
FROM nightjar.differences d LEFT JOIN nightjar.differences p ON p.id = d.partner_id
WHERE d.id > @after::bigint AND d.type IS NOT NULL
    AND CASE @status::text
        WHEN 'resolved' THEN d.resolved_at IS NOT NULL
        ELSE d.resolved_at IS NULL AND d.cleared_at IS NULL AND (d.listed_at <= now()) = (@status::text = 'open') END
    AND (@job::text = '' OR d.job = @job::text) AND (@account::text = '' OR d.account = @account::text)
    AND (@any_run::boolean OR d.run_id = ANY(@runs::bigint[]))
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

