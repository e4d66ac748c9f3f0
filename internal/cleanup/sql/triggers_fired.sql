-- This lists the application's triggers that fire on a delete from the tables $1 or an update of the tables
-- $2, or of their partitions.
WITH changed AS (SELECT unnest($1::oid[]) AS oid, 8 AS event UNION SELECT unnest($2::oid[]), 16)
SELECT DISTINCT format('the trigger %I on %s', tgname, tgrelid::regclass)
FROM changed, pg_trigger
WHERE (tgrelid = changed.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(changed.oid)) AND tgparentid = 0)
    AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & event <> 0
ORDER BY 1
