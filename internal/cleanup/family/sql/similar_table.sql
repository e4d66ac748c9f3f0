-- This finds a table whose name differs from $1 only in its schema or its capitals.
SELECT oid::regclass::text FROM pg_class
WHERE relkind IN ('r', 'p') AND relnamespace IS DISTINCT FROM to_regnamespace('nightjar')
    AND lower(relname) = lower((
        SELECT part FROM unnest(parse_ident($1)) WITH ORDINALITY p (part, n) ORDER BY n DESC LIMIT 1))
