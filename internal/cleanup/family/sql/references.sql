-- This lists the foreign keys into the table $1 or its partitions, leaving out the copies that partitions inherit.
WITH parents AS (SELECT $1::oid AS oid UNION SELECT relid FROM pg_partition_tree($1::oid))
SELECT c.conname::text, child.oid, child.oid::regclass::text,
    ARRAY(SELECT quote_ident(attname) FROM unnest(c.conkey) WITH ORDINALITY k (num, n)
          JOIN pg_attribute ON attrelid = c.conrelid AND attnum = num ORDER BY n),
    ARRAY(SELECT quote_ident(attname) FROM unnest(c.confkey) WITH ORDINALITY k (num, n)
          JOIN pg_attribute ON attrelid = c.confrelid AND attnum = num ORDER BY n),
    c.confdeltype = 'c', c.confdeltype IN ('c', 'n', 'd'),
    EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.conrelid AND i.indisvalid AND i.indkey[0] = ANY(c.conkey))
FROM pg_constraint c, LATERAL (SELECT coalesce(pg_partition_root(c.conrelid), c.conrelid)::oid AS oid) child
WHERE c.contype = 'f' AND c.confrelid IN (SELECT oid FROM parents)
    AND NOT EXISTS (SELECT FROM pg_constraint p
        WHERE p.oid = c.conparentid AND p.confrelid IN (SELECT oid FROM parents))
ORDER BY 3, 1
