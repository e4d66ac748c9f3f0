-- This describes the table named $1 as it is now, with the triggers of the application's that the event $2 fires,
-- any rule that rewrites an insert, and whether it has a foreign key to itself. Last comes the grant that this role
-- lacks to put deleted rows back, or the columns $3 of a reference.
SELECT c.oid, format('%s.%I', c.relnamespace::regnamespace, c.relname), c.relkind = 'p',
    ARRAY(SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)),
    ARRAY(SELECT DISTINCT tgname::text FROM pg_trigger
        WHERE (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))
            AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & $2::integer <> 0 ORDER BY 1),
    ARRAY(SELECT rulename::text FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '3' AND ev_enabled <> 'D'),
    EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
    coalesce((
        SELECT format('GRANT %s ON %s TO %I;', string_agg(privilege, ', '), c.oid::regclass, current_user) FROM (
            SELECT 'INSERT' WHERE $2 = 4 AND NOT has_table_privilege(c.oid, 'INSERT')
            UNION ALL
            SELECT format('UPDATE (%I)', attname) FROM pg_attribute
            WHERE attrelid = c.oid AND attname = ANY($3::text[]) AND NOT has_column_privilege(c.oid, attnum, 'UPDATE')
        ) lacking (privilege) HAVING count(*) > 0), '')
FROM pg_class c WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p')
