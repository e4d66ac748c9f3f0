-- This tells from the words of a rule ($1) whether it surely reads nothing but its own row. A function or an operator
-- that is not PostgreSQL's own may read anything, and so may those of its own that run a query.
SELECT NOT (
    $1::text[] && ARRAY['select', 'table', 'values']
    OR EXISTS (SELECT FROM pg_proc WHERE proname = ANY($1::text[]::name[])
        AND (pronamespace <> 'pg_catalog'::regnamespace OR proname ~ '_to_xml|^ts_(stat|rewrite)$'))
    OR EXISTS (SELECT FROM pg_operator o JOIN pg_proc f ON f.oid = o.oprcode
        WHERE o.oid >= 16384 AND f.provolatile <> 'i' AND strpos(array_to_string($1::text[], ''), o.oprname) > 0))
