-- This counts the copies of the runs $1 by their shape, or just those of the account $2.
SELECT change, table_name, table_id::oid, columns, link,
    sum(CASE WHEN $2::text IS NULL THEN size ELSE cardinality(array_positions(accounts, $2)) END)::bigint
FROM nightjar.copies WHERE run_id = ANY($1::bigint[]) AND ($2::text IS NULL OR $2 = ANY(accounts))
GROUP BY 1, 2, 3, 4, 5 ORDER BY min(id)
