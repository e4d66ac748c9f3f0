-- This cancels the statement of the backend $1 if another process waits for it, and says whether it did. It also names
-- the table that the backend is itself waiting for. That is empty if it waits for another kind of lock, and NULL if it
-- waits for none. Connections of one process have one name.
WITH waiting AS MATERIALIZED (SELECT pid, locktype, relation FROM pg_locks WHERE NOT granted)
SELECT
    CASE WHEN EXISTS (
        SELECT FROM waiting w WHERE $1 = ANY(pg_blocking_pids(w.pid)) AND current_setting('application_name')
            IS DISTINCT FROM (SELECT application_name FROM pg_stat_get_activity(w.pid)))
    THEN pg_cancel_backend($1) ELSE false END,
    (SELECT CASE locktype WHEN 'relation' THEN relation::regclass::text ELSE '' END FROM waiting WHERE pid = $1)
