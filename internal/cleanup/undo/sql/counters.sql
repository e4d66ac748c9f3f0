-- This says how many rows this connection has lately deleted from each of the application's tables. A row that moves to
-- another partition counts as deleted too, so it also gives the inserts into partitions. A partition counts as the top
-- of its tree. The last column says that this transaction has had the table to itself, as for a TRUNCATE.
WITH seized AS (
    SELECT ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock') AS oids
)
SELECT tree::oid, tree::text, sum(deleted)::bigint, sum(inserted)::bigint, bool_or(is_seized)
FROM (
    SELECT coalesce(pg_partition_root(oid), oid::regclass) AS tree, pg_stat_get_xact_tuples_deleted(oid) AS deleted,
        CASE WHEN relispartition THEN pg_stat_get_xact_tuples_inserted(oid) ELSE 0 END AS inserted,
        oid = ANY(seized.oids) AS is_seized
    FROM pg_class, seized
    WHERE relkind = 'r' AND relpersistence <> 't'
        AND relnamespace NOT IN ('nightjar'::regnamespace, 'pg_catalog'::regnamespace)) counted
WHERE deleted + inserted > 0 OR is_seized
GROUP BY 1, 2
