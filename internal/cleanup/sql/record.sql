-- This gives the entries of a result, with one for each of nightjar_rows.
SELECT array_agg(account), coalesce(array_agg(label), '{}'), NULL::bigint[] FROM nightjar_rows HAVING count(*) > 0
