-- This gives all that is stored of the groups with the hashes $1: their records in the sources $2, and their rows among
-- the unmatched records of the job $3 and the account $4. What belongs to one group comes together, and a record
-- has no id.
--
-- A group's records may be of any age, so every chunk's hashes are read. Its other columns are read only on a hit.
SELECT split_part(key, ' ', 1) AS kind, substr(key, strpos(key, ' ') + 5) AS reference, split_part(key, ' ', 2),
    source_id, amount, at, 0 AS id, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM (
    SELECT source_id, unnest(hashes) AS hash, unnest(hidden) AS hidden, unnest(keys COLLATE "C") AS key,
        unnest(amounts) AS amount, unnest(times) AS at
    FROM nightjar.chunks c
    WHERE source_id = ANY($2::bigint[])
        AND EXISTS (SELECT FROM (SELECT unnest(c.hashes) AS hash) h WHERE hash = ANY($1::integer[]))) record
WHERE hash = ANY($1::integer[]) AND hidden IS NOT TRUE AND key <> ''
UNION ALL
SELECT kind, reference, currency, coalesce(source_id, 0), amount, occurred_at, id, date, hash, side, position,
    grace_ends, coalesce(type, ''), coalesce(partner_id, 0), provider_sum, internal_sum, internal_currency, listed_at,
    cleared_at, resolved_at IS NOT NULL
FROM nightjar.unmatched
WHERE job = $3 AND account = $4 AND hash = ANY($1::integer[]) AND side <> 'worker' AND NOT withdrawn
ORDER BY reference, kind
