-- This lists the range partitions among the tables $2, other than $1 itself, that could be dropped. One with partitions
-- of its own must have only hash partitions, since only then do they cover its whole range. One that a view reads is
-- left out.
SELECT c.oid, format('%s.%I', c.relnamespace::regnamespace, c.relname), i.inhparent,
    pg_get_expr(c.relpartbound, c.oid), pg_get_partition_constraintdef(c.oid),
    ARRAY(SELECT ARRAY[n.nspname::text, l.relname::text] FROM pg_partition_tree(c.oid) t
        JOIN pg_class l ON l.oid = t.relid JOIN pg_namespace n ON n.oid = l.relnamespace WHERE t.isleaf),
    pg_has_role(c.relowner, 'USAGE') AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = i.inhparent), 'USAGE')
FROM pg_class c JOIN pg_inherits i ON i.inhrelid = c.oid JOIN pg_partitioned_table p ON p.partrelid = i.inhparent
WHERE c.oid = ANY($2::oid[]) AND c.oid <> $1 AND p.partstrat = 'r' AND p.partdefid <> c.oid AND NOT i.inhdetachpending
    AND NOT EXISTS (
        SELECT FROM pg_partition_tree(c.oid) t
        WHERE EXISTS (SELECT FROM pg_partitioned_table s WHERE s.partrelid = t.relid AND s.partstrat <> 'h')
            OR EXISTS (SELECT FROM pg_depend d
                WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = t.relid
                    AND d.classid = 'pg_rewrite'::regclass))
ORDER BY c.oid
