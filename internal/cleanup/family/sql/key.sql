-- This lists the columns that tell the rows of the table $1 apart: its primary key, or else its narrowest unique index
-- on columns that are NOT NULL. No key is unique across inheritance children.
WITH chosen AS (
    SELECT i.indkey[:i.indnkeyatts - 1] AS columns FROM pg_index i JOIN pg_class t ON t.oid = i.indrelid
    WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
        AND NOT EXISTS (SELECT FROM pg_attribute a
            WHERE a.attrelid = $1 AND a.attnum = ANY(i.indkey[:i.indnkeyatts - 1]) AND NOT a.attnotnull)
        AND (t.relkind = 'p' OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1))
    ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid LIMIT 1
)
SELECT quote_ident(a.attname), a.attname::text, format_type(a.atttypid, a.atttypmod), y.typcategory = 'A'
FROM chosen, unnest(columns) WITH ORDINALITY k (attnum, n), pg_attribute a, pg_type y
WHERE a.attrelid = $1 AND a.attnum = k.attnum AND y.oid = a.atttypid
ORDER BY k.n
