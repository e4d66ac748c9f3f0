-- This says whether the role may make temporary tables, whether it sees the replicas' lag, and whether the server
-- counts the rows that it deletes.
SELECT has_database_privilege(current_database(), 'TEMP'), pg_has_role('pg_read_all_stats', 'USAGE'),
    current_setting('track_counts')::boolean
