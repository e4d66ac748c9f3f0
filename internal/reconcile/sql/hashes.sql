-- This gives the hashes of the chunks that amounts.sql gives.
SELECT hashes FROM nightjar.chunks
WHERE source_id = ANY($1::bigint[]) AND ($2::timestamptz IS NULL OR last_at >= $2 AND first_at < $3::timestamptz)
