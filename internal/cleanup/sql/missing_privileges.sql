-- This lists what the role lacks for a job on the table $1. $2 says that the job deletes, $3 that it
-- sums up by account, and $4 that it watches replicas. $5 has the columns that `set` assigns, and $6 is the first
-- column of its key. $7 says that it copies whole rows.
--
-- Locking a row needs UPDATE on any one column, so a job that deletes is offered only that on its key, or on the first
-- column of a table that has none. Without a key, rows are found by position, which needs SELECT on the whole table.
WITH me AS (SELECT quote_ident(current_user) AS role, $1::oid::regclass::text AS t), missing AS (
    SELECT 1 AS n, 'SELECT' AS privilege WHERE NOT has_any_column_privilege($1::oid, 'SELECT')
        OR ($6::text = '' OR $7) AND NOT has_column_privilege($1::oid, 'ctid', 'SELECT')
    UNION ALL
    (SELECT 2, format('UPDATE (%I)', attname) FROM pg_attribute
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
        AND $2 AND NOT has_any_column_privilege($1::oid, 'UPDATE')
    ORDER BY attname <> $6, attnum LIMIT 1)
    UNION ALL
    SELECT 2, format('UPDATE (%s)', string_agg(quote_ident(attname), ', ' ORDER BY attnum)) FROM pg_attribute
    WHERE attrelid = $1::oid AND attname = ANY($5::text[]) AND NOT has_column_privilege(attrelid, attnum, 'UPDATE')
    HAVING count(*) > 0
    UNION ALL
    SELECT 3, 'DELETE' WHERE $2 AND NOT has_table_privilege($1::oid, 'DELETE')
)
SELECT 'FAIL', format('%s lacks %s on %s', role, privileges, t) ||
        CASE WHEN privileges LIKE '%UPDATE%' AND $2 THEN ' (locking a row needs UPDATE on one column)' ELSE '' END,
    format('GRANT %s ON %s TO %s;', privileges, t, role)
FROM me, (SELECT string_agg(privilege, ', ' ORDER BY n) AS privileges FROM missing) m
WHERE privileges IS NOT NULL
UNION ALL
SELECT 'FAIL', format('row security hides rows of %s from %s', t, role), format('ALTER ROLE %s BYPASSRLS;', role)
FROM me WHERE row_security_active($1::oid)
UNION ALL
SELECT 'FAIL', format('%s may not make temporary tables', role),
    format('GRANT TEMPORARY ON DATABASE %I TO %s;', current_database(), role)
FROM me WHERE $3 AND NOT has_database_privilege(current_database(), 'TEMP')
UNION ALL
SELECT 'FAIL', format('%s cannot see the replicas'' lag', role), format('GRANT pg_read_all_stats TO %s;', role)
FROM me WHERE $4 AND NOT pg_has_role('pg_read_all_stats', 'USAGE')
