-- This lists what the role lacks to delete from the tables named $1, to lock rows in those named $2, and to read
-- those with the ids $3.
WITH needed AS (
    SELECT name::regclass AS child, privilege
    FROM unnest($1::text[]) AS name, unnest(ARRAY['SELECT', 'DELETE']) AS privilege
    UNION
    SELECT name::regclass, privilege FROM unnest($2::text[]) AS name, unnest(ARRAY['SELECT', 'UPDATE']) AS privilege
    UNION
    SELECT unnest($3::oid[])::regclass, 'SELECT'
), missing AS (
    SELECT child, string_agg(privilege || CASE privilege WHEN 'UPDATE' THEN format(' (%I)', (
        SELECT attname FROM pg_attribute WHERE attrelid = child AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum LIMIT 1))
        ELSE '' END, ', ' ORDER BY privilege) AS privileges
    FROM needed
    WHERE NOT CASE privilege WHEN 'UPDATE' THEN has_any_column_privilege(child, privilege)
        ELSE has_table_privilege(child, privilege) END
    GROUP BY child
)
SELECT 'FAIL', format('%I lacks %s on %s', current_user, privileges, child),
    format('GRANT %s ON %s TO %I;', privileges, child, current_user)
FROM missing
UNION
SELECT 'FAIL', format('row security hides rows of %s from %I', child, current_user),
    format('ALTER ROLE %I BYPASSRLS;', current_user)
FROM needed WHERE row_security_active(child)
ORDER BY 2
