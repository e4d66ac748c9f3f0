-- name: differenceList :many
SELECT id, type::text, job, account, date, side, kind, reference, currency, provider_sum, internal_sum,
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn,
    coalesce(listed_at <= now(), false)::boolean AS listed, listed_at
FROM nightjar.unmatched
WHERE id > @after::bigint AND type IS NOT NULL AND (@id::bigint = 0 OR id = @id::bigint)
    AND (@reference::text = '' OR reference = @reference::text)
    AND CASE @status::text
        WHEN '' THEN resolved_at IS NOT NULL OR cleared_at IS NULL
        WHEN 'resolved' THEN resolved_at IS NOT NULL
        ELSE resolved_at IS NULL AND cleared_at IS NULL
            AND coalesce(listed_at <= now(), false) = (@status::text = 'open') END
    AND (@job::text = '' OR job = @job::text) AND (@account::text = '' OR account = @account::text)
    AND (@type::text = '' OR type = @type::text) AND date BETWEEN (@first::text)::date AND (@last::text)::date
ORDER BY id OFFSET @skip::integer LIMIT @most::integer;

-- name: differenceTallies :many
-- differenceTallies takes the same filter as differenceList, without the status. It sums the money that is at stake.
SELECT job, (CASE WHEN resolved_at IS NOT NULL THEN 'resolved' WHEN listed_at <= now() THEN 'open'
        ELSE 'waiting' END)::text AS status, currency, count(*) AS differences,
    sum(CASE WHEN type = 'amount' THEN abs(provider_sum::numeric - internal_sum)
        WHEN side = 'provider' THEN abs(provider_sum) ELSE abs(internal_sum) END)::text AS value
FROM nightjar.unmatched
WHERE type IS NOT NULL AND (resolved_at IS NOT NULL OR cleared_at IS NULL)
    AND (@reference::text = '' OR reference = @reference::text)
    AND (@job::text = '' OR job = @job::text) AND (@account::text = '' OR account = @account::text)
    AND (@type::text = '' OR type = @type::text) AND date BETWEEN (@first::text)::date AND (@last::text)::date
GROUP BY 1, 2, 3;

-- name: differenceRecords :many
SELECT u.side, u.kind, u.currency, u.amount, u.occurred_at, u.date, coalesce(s.name, '')::text AS file
FROM nightjar.unmatched u LEFT JOIN nightjar.sources s ON s.id = u.source_id
WHERE u.job = @job AND u.account = @account AND u.side <> 'worker' AND (u.id = @id OR u.partner_id = @id)
ORDER BY u.side DESC, u.occurred_at, u.id LIMIT 200;

-- name: differencesLargest :many
-- differencesLargest returns the open differences that have the most money at stake, in whichever currency.
SELECT id, type::text, job, account, date, side, kind, reference, currency, provider_sum, internal_sum,
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn,
    coalesce(listed_at <= now(), false)::boolean AS listed, listed_at
FROM nightjar.unmatched d
WHERE d.job = @job AND type IS NOT NULL AND resolved_at IS NULL AND cleared_at IS NULL AND listed_at <= now()
    AND (@account::text = '' OR account = @account::text)
    AND id IN (SELECT CASE WHEN r.type IS NULL THEN r.partner_id ELSE r.id END FROM nightjar.unmatched r
        WHERE r.job = @job AND r.occurred_at >= @start AND r.occurred_at < @finish)
ORDER BY CASE WHEN type = 'amount' THEN abs(provider_sum::numeric - internal_sum)
    ELSE greatest(abs(provider_sum), abs(internal_sum)) END DESC, id
LIMIT @most::integer;

-- name: differencesResolvedWithin :many
SELECT id, type::text, job, account, date, side, kind, reference, currency, provider_sum, internal_sum,
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn,
    coalesce(listed_at <= now(), false)::boolean AS listed, listed_at
FROM nightjar.unmatched d
WHERE d.job = @job AND type IS NOT NULL AND resolved_at IS NOT NULL
    AND (@account::text = '' OR account = @account::text)
    AND id IN (SELECT CASE WHEN r.type IS NULL THEN r.partner_id ELSE r.id END FROM nightjar.unmatched r
        WHERE r.job = @job AND r.occurred_at >= @start AND r.occurred_at < @finish)
ORDER BY id;

-- name: differencesByAge :many
SELECT width_bucket(now() - occurred_at, ARRAY[interval '8 days', '31 days', '91 days'])::integer AS age, currency,
    count(*) AS differences, sum(CASE WHEN type = 'amount' THEN abs(provider_sum::numeric - internal_sum)
        WHEN side = 'provider' THEN abs(provider_sum) ELSE abs(internal_sum) END)::text AS value
FROM nightjar.unmatched d
WHERE d.job = @job AND type IS NOT NULL AND resolved_at IS NULL AND cleared_at IS NULL AND listed_at <= now()
    AND (@account::text = '' OR account = @account::text)
    AND id IN (SELECT CASE WHEN r.type IS NULL THEN r.partner_id ELSE r.id END FROM nightjar.unmatched r
        WHERE r.job = @job AND r.occurred_at >= @start AND r.occurred_at < @finish)
GROUP BY 1, 2 ORDER BY 1, 2;

-- name: differenceAccounts :many
SELECT DISTINCT job, account FROM nightjar.unmatched WHERE id = ANY(@ids::bigint[]) ORDER BY 1, 2;

-- name: differenceResolve :many
UPDATE nightjar.unmatched SET resolved_at = now(), resolved_by = @who, resolution = @why
WHERE job = @job AND account = @account AND resolved_at IS NULL AND cleared_at IS NULL
    AND (type IS NOT NULL AND id = ANY(@ids::bigint[]) OR type IS NULL AND partner_id = ANY(@ids::bigint[]))
RETURNING id;

-- name: differenceCounts :many
SELECT coalesce(CASE WHEN listed_at <= now() THEN type END, '')::text AS type, count(*) AS records
FROM nightjar.unmatched WHERE job = @job AND cleared_at IS NULL AND resolved_at IS NULL AND type IS NOT NULL
GROUP BY 1 ORDER BY 1;
