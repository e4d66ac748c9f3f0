-- This describes the table named $1, and says what keeps it from being cleaned, if anything does.
WITH RECURSIVE members AS (
    SELECT to_regclass($1)::oid AS oid
    UNION SELECT inhrelid FROM pg_inherits JOIN members ON inhparent = members.oid
)
SELECT c.oid, coalesce(pg_partition_root(c.oid), c.oid)::oid, format('%I.%I', n.nspname, c.relname),
    quote_ident(c.relname), ARRAY(SELECT oid FROM members ORDER BY 1), c.relkind = 'p',
    CASE WHEN c.relkind IN ('r', 'p')
        THEN has_column_privilege(c.oid, 'ctid', 'SELECT') AND has_column_privilege(c.oid, 'tableoid', 'SELECT')
        ELSE false END,
    current_setting('server_encoding') = 'SQL_ASCII',
    CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN 'is not a table'
        WHEN n.nspname IN ('nightjar', 'pg_catalog') THEN 'is not one of the application''s tables'
        WHEN EXISTS (SELECT FROM pg_class m WHERE m.oid = ANY(ARRAY(SELECT oid FROM members)) AND m.relkind = 'f')
            THEN 'has a foreign table among its partitions or children; give each of the others a job'
        ELSE ''
    END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)
