-- This lists what the role lacks to delete from the tables named $1, and to lock rows in those named $2.
WITH needed AS (
    SELECT name::regclass AS child, privilege
    FROM unnest($1::text[]) AS name, unnest(ARRAY['SELECT', 'DELETE']) AS privilege
    UNION
    SELECT name::regclass, privilege FROM unnest($2::text[]) AS name, unnest(ARRAY['SELECT', 'UPDATE']) AS privilege
), missing AS (
    SELECT child, string_agg(privilege || CASE privilege WHEN 'UPDATE' THEN format(' (%I)', (
        SELECT attname FROM pg_attribute WHERE attrelid = child AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum LIMIT 1))
        ELSE '' END, ', ' ORDER BY privilege) AS privileges
    FROM needed
    WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege(child, privilege)
        ELSE has_any_column_privilege(child, privilege) END
    GROUP BY child
)
SELECT 'FAIL', format('%I lacks %s on %s', current_user, privileges, child),
    format('GRANT %s ON %s TO %I;', privileges, child, current_user)
FROM missing ORDER BY 2
