-- name: recordsInsert :exec
INSERT INTO nightjar.records (run_id, job, account, side, first_at, last_at, ids, keys, amounts, times, lines, gross,
    fees)
VALUES (@run_id, @job, @account, @side, @first_at, @last_at, @ids, @keys, @amounts, @times, @lines, @gross, @fees);

-- name: recordsDelete :exec
DELETE FROM nightjar.records WHERE run_id = @run_id AND (side = 'internal' OR @provider_too::boolean);

-- name: differenceInsertCounted :exec
INSERT INTO nightjar.differences (run_id, job, account, side, kind, reference, currency, amount, occurred_at, repeated,
    grace_ends, type, listed_at)
VALUES (@run_id, @job, @account, 'worker', '', @reference, '', 0, @occurred_at, false, now(), @type::text, now());

-- name: differencesClear :one
-- differencesClear pairs off the account's waiting records that agree exactly, oldest first, and returns the number
-- of pairs. What is left of such a group has a matched twin.
WITH pool AS (
    SELECT p.id, row_number() OVER (PARTITION BY p.kind, p.reference, p.currency, p.amount, p.side
        ORDER BY p.id) AS rank,
        least(count(*) FILTER (WHERE p.side = 'provider') OVER same,
            count(*) FILTER (WHERE p.side = 'internal') OVER same) AS pairs
    FROM nightjar.differences p WHERE p.job = @job AND p.account = @account AND p.cleared_at IS NULL
        AND p.side <> 'worker'
    WINDOW same AS (PARTITION BY p.kind, p.reference, p.currency, p.amount)
), changed AS (
    UPDATE nightjar.differences d SET cleared_at = CASE WHEN pool.rank <= pool.pairs
        THEN now() END, repeated = pool.rank > pool.pairs
    FROM pool WHERE d.id = pool.id AND pool.pairs > 0 AND d.job = @job AND d.account = @account AND d.cleared_at IS NULL
    RETURNING d.cleared_at
)
SELECT (count(cleared_at) / 2)::bigint FROM changed;

-- name: differencesClassify :exec
-- differencesClassify names what is wrong with each record that is left. Two with the same kind and reference differ
-- in currency or amount, which is listed at once; a record alone is listed when its grace ends.
WITH pool AS (
    SELECT p.*, row_number() OVER (PARTITION BY p.kind, p.reference, p.side ORDER BY p.currency, p.amount, p.id) AS rank
    FROM nightjar.differences p
    WHERE p.job = @job AND p.account = @account AND p.cleared_at IS NULL AND p.resolved_at IS NULL
        AND p.side <> 'worker'
), verdict AS (
    SELECT a.id, b.id AS partner_id, CASE WHEN b.id IS NULL THEN a.grace_ends
        ELSE least(a.listed_at, now()) END AS listed_at,
        CASE WHEN b.id IS NOT NULL AND a.side = 'internal' THEN NULL
            WHEN b.currency <> a.currency THEN 'currency'
            WHEN b.id IS NOT NULL THEN 'amount'
            WHEN a.repeated THEN 'duplicate'
            WHEN a.side = 'provider' THEN 'missing_internal'
            ELSE 'missing_provider' END AS type
    FROM pool a LEFT JOIN pool b ON b.kind = a.kind AND b.reference = a.reference AND b.rank = a.rank
        AND b.side <> a.side
)
UPDATE nightjar.differences d SET partner_id = v.partner_id, type = v.type, listed_at = v.listed_at
FROM verdict v
WHERE d.id = v.id AND d.job = @job AND d.account = @account AND d.cleared_at IS NULL
    AND (d.partner_id, d.type, d.listed_at) IS DISTINCT FROM (v.partner_id, v.type, v.listed_at);

-- name: differencesCarryOver :one
-- differencesCarryOver compares what a further run has left over with what its window's earlier runs had. A record that
-- both have keeps its old row, with any resolution or late partner. One that only the earlier runs had is withdrawn,
-- and a partner that it had found in another window waits again. The result counts the kept rows that were paired off
-- while one of the earlier runs was at work.
WITH pool AS (
    SELECT p.*, (p.run_id = @run_id)::boolean AS fresh, CASE WHEN p.side = 'worker' THEN p.type END AS claim
    FROM nightjar.differences p WHERE (p.run_id = @run_id OR p.run_id = ANY(@earlier::bigint[])) AND NOT p.withdrawn
), ranked AS (
    SELECT id, fresh, side, kind, reference, currency, amount, cleared_at,
        row_number() OVER (PARTITION BY side, kind, reference, currency, amount, claim, fresh
            ORDER BY cleared_at IS NULL, resolved_at IS NULL, id)
        <= least(count(*) FILTER (WHERE fresh) OVER same, count(*) FILTER (WHERE NOT fresh) OVER same) AS in_both
    FROM pool WINDOW same AS (PARTITION BY side, kind, reference, currency, amount, claim)
), dropped AS (
    DELETE FROM nightjar.differences d WHERE d.id IN (SELECT id FROM ranked WHERE fresh AND in_both)
), withdrawn AS (
    UPDATE nightjar.differences w SET withdrawn = true, cleared_at = coalesce(w.cleared_at, now())
    WHERE w.id IN (SELECT id FROM ranked WHERE NOT fresh AND NOT in_both)
), unpaired AS (
    SELECT side, kind, reference, currency, amount, count(*) AS records FROM ranked
    WHERE NOT fresh AND NOT in_both AND cleared_at IS NOT NULL GROUP BY 1, 2, 3, 4, 5
), partners AS (
    SELECT o.id, u.records,
        row_number() OVER (PARTITION BY o.side, o.kind, o.reference, o.currency, o.amount ORDER BY o.id DESC) AS nth
    FROM nightjar.differences o JOIN unpaired u ON u.side <> o.side AND u.kind = o.kind AND u.reference = o.reference
        AND u.currency = o.currency AND u.amount = o.amount
    WHERE o.job = @job AND o.account = @account AND o.cleared_at IS NOT NULL AND NOT o.withdrawn
        AND o.run_id <> ALL(@earlier::bigint[])
), reopened AS (
    UPDATE nightjar.differences r SET cleared_at = NULL WHERE r.id IN (SELECT id FROM partners WHERE nth <= records)
)
SELECT count(*) FROM ranked k WHERE NOT k.fresh AND k.in_both AND EXISTS (
    SELECT FROM (SELECT unnest(@began::timestamptz[]) AS began, unnest(@ended::timestamptz[]) AS ended) work
    WHERE k.cleared_at BETWEEN work.began AND work.ended);
