-- This says how many rows this connection has lately deleted from each of the application's tables, and inserted. A
-- partition counts as the top of its tree.
SELECT tree::oid, tree::text, sum(deleted)::bigint, sum(pg_stat_get_xact_tuples_inserted(oid))::bigint
FROM (
    SELECT oid, coalesce(pg_partition_root(oid), oid::regclass) AS tree, deleted
    FROM pg_class, pg_stat_get_xact_tuples_deleted(oid) AS deleted
    WHERE relkind = 'r' AND relpersistence <> 't' AND deleted + pg_stat_get_xact_tuples_inserted(oid) > 0
        AND relnamespace NOT IN ('nightjar'::regnamespace, 'pg_catalog'::regnamespace)) counted
GROUP BY 1, 2
