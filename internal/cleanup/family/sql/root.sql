-- This gives the table named $1, or the top of its partition tree.
SELECT coalesce(pg_partition_root($1::text::regclass), $1::text::regclass)::oid
