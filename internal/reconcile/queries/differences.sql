-- name: differenceList :many
SELECT id, type::text, job, account, date, side, kind, reference, currency, provider_sum, internal_sum,
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn
FROM nightjar.unmatched
WHERE id > @after::bigint AND type IS NOT NULL
    AND CASE @status::text
        WHEN 'resolved' THEN resolved_at IS NOT NULL
        ELSE resolved_at IS NULL AND cleared_at IS NULL
            AND coalesce(listed_at <= now(), false) = (@status::text = 'open') END
    AND (@job::text = '' OR job = @job::text) AND (@account::text = '' OR account = @account::text)
    AND (@type::text = '' OR type = @type::text) AND date BETWEEN (@first::text)::date AND (@last::text)::date
ORDER BY id LIMIT @most::integer;

-- name: differencesLargest :many
-- differencesLargest returns the open differences that have the most money at stake, in whichever currency.
SELECT id, type::text, job, account, date, side, kind, reference, currency, provider_sum, internal_sum,
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn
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
    internal_currency, occurred_at, resolved_at, resolved_by, resolution, withdrawn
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
