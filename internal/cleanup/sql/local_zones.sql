-- This returns the time zones other than UTC in which the application's sessions may run: the database's own
-- setting, and the zone that this connection started in.
SELECT DISTINCT zone FROM (
    SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'
    UNION ALL
    SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) AS setting
    WHERE setrole = 0 AND setting ILIKE 'timezone=%'
        AND setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
) AS settings (zone)
WHERE zone !~* '^(Etc/)?(UTC|UCT|GMT0?|Universal|Zulu|Greenwich)$' ORDER BY 1
