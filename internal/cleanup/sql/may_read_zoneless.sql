-- This tells from the words of a rule ($2) whether it may read a time that has no zone: a column of the
-- table $1 or of a relation that it names, or anything inside a function of the application's. A timestamp column is
-- harmless if AT TIME ZONE follows each mention of it, so only the words without that ($3) count for those.
SELECT EXISTS (
    SELECT FROM pg_class c
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    JOIN pg_type y ON y.oid = a.atttypid
    WHERE (c.oid = $1 OR c.relname = ANY($2::text[])) AND a.attname = ANY($2::text[])
        AND CASE coalesce(nullif(y.typbasetype, 0), y.oid)
            WHEN 'timestamp'::regtype THEN a.attname = ANY($3::text[])
            ELSE coalesce(nullif(y.typbasetype, 0), y.oid) = ANY(
                '{date, tsrange, daterange, tsmultirange, datemultirange, timestamp[], date[]}'::regtype[]::oid[])
        END
) OR EXISTS (
    SELECT FROM pg_proc WHERE proname = ANY($2::text[]) AND pronamespace <> 'pg_catalog'::regnamespace
) OR 'timestamp' = ANY($3::text[])
