-- This lists the columns by whose ranges any of the tables $1 is partitioned.
SELECT DISTINCT coalesce(a.attname::text, '') FROM pg_partitioned_table p
LEFT JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[0]
WHERE p.partrelid = ANY($1::oid[]) AND p.partstrat = 'r'
