-- This gives the records of the chunks $1 whose ids have the hashes $2. Those with the same id come together.
SELECT id, chunk, position::integer, source_id, at, hidden IS TRUE, coalesce(hash, 0), key, amount, line, gross, fee
FROM (
    SELECT id AS chunk, source_id, generate_subscripts(ids, 1) AS position, unnest(ids COLLATE "C") AS id,
        unnest(times) AS at, unnest(hidden) AS hidden, unnest(hashes) AS hash, unnest(keys) AS key,
        unnest(amounts) AS amount, unnest(lines) AS line, unnest(gross) AS gross, unnest(fees) AS fee
    FROM nightjar.chunks WHERE id = ANY($1::bigint[])) record
WHERE hashtextextended(id, 0) = ANY($2::bigint[])
ORDER BY id, chunk, position
