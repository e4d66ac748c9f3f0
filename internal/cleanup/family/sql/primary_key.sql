-- This lists the columns of the primary key of the table $1.
SELECT quote_ident(a.attname), a.attname::text, format_type(a.atttypid, a.atttypmod), y.typcategory = 'A'
FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (attnum, n), pg_attribute a, pg_type y
WHERE c.conrelid = $1 AND c.contype = 'p' AND a.attrelid = c.conrelid AND a.attnum = k.attnum AND y.oid = a.atttypid
ORDER BY k.n
