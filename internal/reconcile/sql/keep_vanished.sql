-- This copies into a new reading of a ledger's day, $2, the matched records that only the old reading $1 has. A record
-- whose reference has a new record has been corrected and not archived, so it is not copied. $3 and $4 are the job
-- and the account, and $5 is the number of records in a chunk.
WITH change AS (
    SELECT hash, key, amount, at, sum(gone) AS gone, sum(unmatched) AS unmatched
    FROM (
        SELECT unnest(hashes) AS hash, unnest(keys COLLATE "C") AS key, unnest(amounts) AS amount, unnest(times) AS at,
            CASE source_id WHEN $1 THEN 1 ELSE -1 END AS gone, 0 AS unmatched
        FROM nightjar.chunks WHERE source_id IN ($1, $2)
        UNION ALL
        SELECT hash, kind || ' ' || currency || ' ' || reference, amount, occurred_at, 0, 1
        FROM nightjar.unmatched WHERE job = $3 AND account = $4 AND source_id = $1 AND resolved_at IS NULL) record
    GROUP BY 1, 2, 3, 4 HAVING sum(gone) <> 0 OR sum(unmatched) > 0
), gone AS (
    -- Equal records are alike to matching, so those that have gone are taken to be the unmatched ones among them.
    SELECT *, row_number() OVER (PARTITION BY key, amount ORDER BY unmatched DESC) > unmatched_alike AS was_matched
    FROM (
        SELECT *, min(gone) OVER (PARTITION BY key) < 0 AS corrected,
            sum(unmatched) OVER (PARTITION BY key, amount) AS unmatched_alike
        FROM change) c, generate_series(1, gone)
    WHERE NOT corrected
), vanished AS (
    SELECT hash, key, amount, at, (row_number() OVER () - 1) / $5::integer AS chunk FROM gone WHERE was_matched
), copied AS (
    INSERT INTO nightjar.chunks (source_id, first_at, last_at, hashes, keys, amounts, times, ids, lines, gross, fees)
    SELECT $2, min(at), max(at), array_agg(hash), array_agg(key), array_agg(amount), array_agg(at),
        '{}', '{}', '{}', '{}'
    FROM vanished GROUP BY chunk
)
UPDATE nightjar.sources SET vanished = (SELECT count(*) FROM vanished) WHERE id = $2
