-- This gives the entries of a result, with one for each of nightjar_rows. Either every row has a link or none has.
SELECT array_agg(account), coalesce(array_agg(label), '{}'), array_agg(link) FILTER (WHERE link IS NOT NULL),
    NULL::bigint[]
FROM nightjar_rows HAVING count(*) > 0
