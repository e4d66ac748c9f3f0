-- This describes the table named $1, and says what keeps it from being cleaned, if anything does.
SELECT c.oid, coalesce(pg_partition_root(c.oid), c.oid)::oid, format('%I.%I', n.nspname, c.relname),
    CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN 'is not a table'
        WHEN n.nspname IN ('nightjar', 'pg_catalog') THEN 'is not one of the application''s tables'
        WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
            THEN 'has inheritance children, across which its key is not unique; give each child a job'
        ELSE ''
    END,
    current_setting('server_encoding') = 'SQL_ASCII'
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)
