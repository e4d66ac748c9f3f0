-- This lists the date and time columns of the table $1 that are among the words of a rule ($2).
SELECT ARRAY(
    SELECT format('%s.%I', $3::text, a.attname) FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped AND a.attname = ANY($2::text[])
        AND y.typcategory IN ('D', 'T', 'R')
    ORDER BY a.attname)
