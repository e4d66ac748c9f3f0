-- This gives what a balance needs of the chunks of the sources $1. If $2 and $3 are not NULL, it gives only the chunks
-- that have records in that period, with their times.
SELECT source_id, hashes, keys, amounts, hidden, CASE WHEN $2::timestamptz IS NOT NULL THEN times END
FROM nightjar.chunks
WHERE source_id = ANY($1::bigint[]) AND ($2 IS NULL OR last_at >= $2 AND first_at < $3::timestamptz)
