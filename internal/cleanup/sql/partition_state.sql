-- This gives the names of the tables $1 and $2, and the bounds with which the first is a partition of the second.
SELECT
    coalesce((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $1), ''),
    coalesce((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $2), ''),
    coalesce((SELECT CASE inhparent WHEN $2 THEN pg_get_expr(relpartbound, oid) ELSE 'elsewhere' END
        FROM pg_class JOIN pg_inherits ON inhrelid = oid WHERE oid = $1), '')
