WITH schema AS (SELECT to_regnamespace('nightjar')::oid AS oid), grants AS (
    SELECT format('CREATE SCHEMA nightjar AUTHORIZATION %I;', current_user) AS sql FROM schema
    WHERE oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE')
    UNION ALL
    SELECT format('GRANT USAGE ON SCHEMA nightjar TO %I;', current_user) FROM schema
    WHERE NOT has_schema_privilege(oid, 'USAGE')
    UNION ALL
    SELECT format('GRANT %s ON ALL TABLES IN SCHEMA nightjar TO %I;', string_agg(p, ', '), current_user)
    FROM schema, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) p
    WHERE EXISTS (
        SELECT FROM pg_class t WHERE t.relnamespace = schema.oid
            AND CASE WHEN t.relkind = 'r' OR t.relkind = 'v' AND p = 'SELECT'
                THEN NOT has_table_privilege(t.oid, p) END)
    HAVING count(*) > 0
    UNION ALL
    SELECT format('GRANT USAGE ON SEQUENCE nightjar.deliveries_id_seq TO %I;', current_user) FROM schema, pg_class s
    WHERE s.relnamespace = schema.oid
        AND CASE WHEN s.relname = 'deliveries_id_seq' THEN NOT has_sequence_privilege(s.oid, 'USAGE') END
    UNION ALL
    SELECT format('GRANT EXECUTE ON FUNCTION nightjar.%I TO %I;', f.proname, current_user) FROM schema, pg_proc f
    WHERE f.pronamespace = schema.oid AND f.prorettype <> 'trigger'::regtype
        AND NOT has_function_privilege(f.oid, 'EXECUTE')
)
SELECT
    CASE WHEN pg_is_in_recovery() THEN 'it is a replica'
        WHEN current_setting('transaction_read_only')::boolean THEN 'default_transaction_read_only is on'
        ELSE '' END,
    ARRAY(SELECT sql FROM grants),
    ARRAY(SELECT pubname::text FROM pg_publication WHERE puballtables
        UNION SELECT pubname::text FROM pg_publication_tables WHERE schemaname = 'nightjar' ORDER BY 1)
