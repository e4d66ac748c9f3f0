-- This says whether the role may make temporary tables, and whether it sees the replicas' lag.
SELECT has_database_privilege(current_database(), 'TEMP'), pg_has_role('pg_read_all_stats', 'USAGE')
