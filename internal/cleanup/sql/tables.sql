-- This gives the id of the table named $1, and the ids of the tables whose rows could keep one of its rows or go with
-- it. A partition counts as the top of its tree. $2 says that keys which do not cascade may be followed too.
WITH RECURSIVE target AS (
    SELECT coalesce(pg_partition_root($1::text::regclass), $1::text::regclass)::oid AS id
), keys AS (
    SELECT coalesce(pg_partition_root(confrelid), confrelid)::oid AS parent,
        coalesce(pg_partition_root(conrelid), conrelid)::oid AS child, confdeltype = 'c' AS cascades
    FROM pg_constraint WHERE contype = 'f'
), children AS (
    SELECT k.child, k.cascades FROM keys k JOIN target ON k.parent = target.id
    UNION
    SELECT k.child, k.cascades FROM keys k JOIN children c ON k.parent = c.child AND (c.cascades OR $2)
)
SELECT id::bigint, ARRAY(SELECT DISTINCT child::bigint FROM children WHERE child <> target.id) FROM target
