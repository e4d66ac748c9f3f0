-- This opens a transaction that behaves alike on every server. Its blanks are the isolation level and three timeouts.
BEGIN ISOLATION LEVEL %s;
SET LOCAL TimeZone = UTC;
SET LOCAL DateStyle = ISO;
SET LOCAL IntervalStyle = postgres;
SET LOCAL extra_float_digits = 3;
SET LOCAL standard_conforming_strings = on;
SET LOCAL array_nulls = on;
SET LOCAL xmloption = content;
SET LOCAL row_security = off;
SET LOCAL jit = off;
SET LOCAL cursor_tuple_fraction = 1;
SET CONSTRAINTS ALL IMMEDIATE;
SET LOCAL lock_timeout = %d;
SET LOCAL statement_timeout = %d;
SET LOCAL idle_in_transaction_session_timeout = %[4]d;
SET LOCAL tcp_user_timeout = %[4]d;
SELECT set_config('search_path', array_to_string(ARRAY(
    SELECT quote_ident(name) FROM unnest(current_schemas(false)) AS name WHERE name <> 'nightjar'), ', '), true)
WHERE 'nightjar' = ANY(current_schemas(false))
