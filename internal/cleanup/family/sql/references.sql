-- This lists the foreign keys into a table, whose members are $1, leaving out the copies that partitions inherit.
SELECT c.conname::text, c.conrelid, child.oid, child.oid::regclass::text,
    (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = child.oid),
    (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || oid::regclass FROM pg_class WHERE oid = c.conrelid),
    ARRAY(SELECT child.oid UNION SELECT relid::oid FROM pg_partition_tree(child.oid) ORDER BY 1),
    own.quoted, own.bare, own.required,
    ARRAY(SELECT quote_ident(attname) FROM unnest(c.confkey) WITH ORDINALITY k (num, n)
          JOIN pg_attribute ON attrelid = c.confrelid AND attnum = num ORDER BY n),
    CASE WHEN NOT parents.oids @> $1::oid[] THEN parents.oids END,
    c.confdeltype = 'c', c.confdeltype IN ('c', 'n', 'd'),
    EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.conrelid AND i.indisvalid AND i.indkey[0] = ANY(c.conkey))
FROM pg_constraint c,
    LATERAL (SELECT coalesce(pg_partition_root(c.conrelid), c.conrelid)::oid AS oid) child,
    LATERAL (SELECT ARRAY(SELECT c.confrelid UNION SELECT relid::oid FROM pg_partition_tree(c.confrelid)) AS oids)
        parents,
    LATERAL (SELECT array_agg(quote_ident(attname) ORDER BY n) AS quoted, array_agg(attname::text ORDER BY n) AS bare,
            bool_and(attnotnull) AS required
        FROM unnest(c.conkey) WITH ORDINALITY k (num, n)
        JOIN pg_attribute ON attrelid = c.conrelid AND attnum = num) own
WHERE c.contype = 'f' AND c.confrelid = ANY($1::oid[])
    AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = c.conparentid AND p.confrelid = ANY($1::oid[]))
ORDER BY 3, 1
