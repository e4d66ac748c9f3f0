-- name: unmatchedHashes :many
SELECT hash FROM nightjar.unmatched
WHERE job = @job AND account = @account AND cleared_at IS NULL AND side <> 'worker';

-- name: unmatchedHashesOf :many
SELECT hash FROM nightjar.unmatched
WHERE job = @job AND account = @account AND NOT withdrawn AND source_id = ANY(@sources::bigint[]);

-- name: unmatchedPut :many
-- unmatchedPut updates the rows that have an id, adds the others, and returns their new ids. A zero stands for NULL.
WITH put AS (
    SELECT id, source_id, date::date AS date, hash, side, kind, reference, currency, amount, occurred_at, position,
        grace_ends, nullif(type, '') AS type, nullif(partner_id, 0) AS partner_id, provider_sum, internal_sum,
        internal_currency, nullif(listed_at, '0001-01-01 00:00Z') AS listed_at,
        nullif(cleared_at, '0001-01-01 00:00Z') AS cleared_at, withdrawn
    FROM (SELECT unnest(@ids::bigint[]) AS id, unnest(@sources::bigint[]) AS source_id, unnest(@dates::text[]) AS date,
        unnest(@hashes::int4[]) AS hash, unnest(@sides::text[]) AS side, unnest(@kinds::text[]) AS kind,
        unnest(@refs::text[]) AS reference, unnest(@currencies::text[]) AS currency,
        unnest(@amounts::bigint[]) AS amount, unnest(@times::timestamptz[]) AS occurred_at,
        unnest(@positions::integer[]) AS position, unnest(@grace_ends::timestamptz[]) AS grace_ends,
        unnest(@types::text[]) AS type, unnest(@partners::bigint[]) AS partner_id,
        unnest(@provider_sums::bigint[]) AS provider_sum, unnest(@internal_sums::bigint[]) AS internal_sum,
        unnest(@internal_currencies::text[]) AS internal_currency, unnest(@listed::timestamptz[]) AS listed_at,
        unnest(@cleared::timestamptz[]) AS cleared_at, unnest(@withdrawn::boolean[]) AS withdrawn) given
), updated AS (
    UPDATE nightjar.unmatched u SET source_id = p.source_id, date = p.date, amount = p.amount,
        occurred_at = p.occurred_at, position = p.position, type = p.type, partner_id = p.partner_id,
        provider_sum = p.provider_sum, internal_sum = p.internal_sum, internal_currency = p.internal_currency,
        listed_at = p.listed_at, cleared_at = p.cleared_at, withdrawn = p.withdrawn
    FROM put p WHERE u.id = p.id AND u.id = ANY(ARRAY(SELECT id FROM put WHERE id <> 0))
)
INSERT INTO nightjar.unmatched (run_id, job, account, source_id, date, hash, side, kind, reference, currency, amount,
    occurred_at, position, grace_ends, type, partner_id, provider_sum, internal_sum, internal_currency, listed_at,
    cleared_at)
SELECT @run_id, @job, @account, source_id, date, hash, side, kind, reference, currency, amount,
    occurred_at, position, grace_ends, type, partner_id, provider_sum, internal_sum, internal_currency, listed_at,
    cleared_at
FROM put WHERE id = 0
RETURNING id;

-- name: unmatchedDelete :exec
DELETE FROM nightjar.unmatched WHERE id = ANY(@ids::bigint[]);

-- name: unmatchedOnProviderSide :one
SELECT count(*) FILTER (WHERE source_id = ANY(@own::bigint[])) AS own, count(*) AS every
FROM nightjar.unmatched WHERE job = @job AND account = @account AND side = 'provider' AND cleared_at IS NULL;

-- name: unmatchedDays :many
-- unmatchedDays says on which days, and at which quarters of an hour, an account has unresolved records.
SELECT DISTINCT date, date_bin('15 minutes', occurred_at, 'epoch'::timestamptz)::timestamptz AS at
FROM nightjar.unmatched
WHERE job = @job AND account = @account AND cleared_at IS NULL AND resolved_at IS NULL AND side <> 'worker';

-- name: unlistedDays :many
SELECT DISTINCT side, date FROM nightjar.unmatched
WHERE job = @job AND account = @account AND type IS NOT NULL AND listed_at IS NULL AND cleared_at IS NULL;

-- name: unmatchedList :exec
UPDATE nightjar.unmatched SET listed_at = grace_ends
WHERE job = @job AND account = @account AND type IS NOT NULL AND listed_at IS NULL AND cleared_at IS NULL
    AND side = @side AND date = ANY((@dates::text[])::date[]);

-- name: countedInsert :exec
INSERT INTO nightjar.unmatched (run_id, job, account, date, side, kind, reference, currency, amount, occurred_at,
    grace_ends, type, listed_at)
VALUES (@run_id, @job, @account, @date, 'worker', '', @reference, '', 0, @occurred_at, now(), @type::text, now());

-- name: countedWithdraw :exec
-- countedWithdraw takes back what workers counted for runs that have been replaced.
UPDATE nightjar.unmatched SET withdrawn = true, cleared_at = now()
WHERE job = @job AND account = @account AND side = 'worker' AND run_id = ANY(@runs::bigint[]) AND NOT withdrawn;
