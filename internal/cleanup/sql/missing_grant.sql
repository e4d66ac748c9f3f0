-- This words the grant of the privilege $1 on the object of the kind $2 that has the name $3 in some schema. If the
-- role has that privilege on a table already, what its statement lacks is the right to read.
SELECT format('GRANT %s ON %s %s TO %I;',
    CASE WHEN $2 = 'TABLE' AND has_table_privilege(c.oid, $1) THEN 'SELECT' ELSE $1 END,
    $2::text, coalesce(c.oid::regclass::text, quote_ident($3)), current_user)
FROM (SELECT) AS one LEFT JOIN pg_class c ON c.relname = $3 AND $2 IN ('TABLE', 'SEQUENCE')
ORDER BY pg_table_is_visible(c.oid) DESC LIMIT 1
