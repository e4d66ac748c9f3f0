-- This picks likely columns of the table $1 by their names and types.
WITH columns AS (
    SELECT attrelid, attnum, quote_ident(attname) AS name, lower(attname) AS word, y.typcategory AS category
    FROM pg_attribute JOIN pg_type y ON y.oid = atttypid WHERE attnum > 0 AND NOT attisdropped
        AND y.typname NOT IN ('time', 'timetz')
), own AS (SELECT * FROM columns WHERE attrelid = $1), owner AS (
    SELECT c.name, format('SELECT %s AS account, %s FROM %s', id.name,
        CASE email.name WHEN 'email' THEN 'email' ELSE email.name || ' AS email' END,
        f.confrelid::regclass) AS recipients
    FROM pg_constraint f, own c, columns id, columns email
    WHERE f.conrelid = $1 AND f.contype = 'f' AND f.conkey = ARRAY[c.attnum]
        AND id.attrelid = f.confrelid AND id.attnum = f.confkey[1]
        AND email.attrelid = f.confrelid AND email.word ~ 'e_?mail' AND email.category IN ('S', 'U')
    ORDER BY c.word !~ 'account|owner', c.attnum, length(email.word) LIMIT 1
)
SELECT
    coalesce((SELECT name FROM own WHERE category = 'D'
              ORDER BY attnum IS DISTINCT FROM (
                      SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = $1 AND partstrat = 'r')
                      AND word !~ 'expir|valid_?(until|to)|not_?after',
                  word !~ 'expir|valid_?(until|to)|not_?after', word !~ 'delet', word !~ 'updat|last', attnum
                  LIMIT 1), ''),
    coalesce((SELECT name FROM owner), (SELECT name FROM own
        WHERE word ~ '^(account|owner|user|tenant|customer|org[a-z]*)_?id$' LIMIT 1), ''),
    coalesce((SELECT recipients FROM owner), ''),
    coalesce((SELECT name FROM own WHERE word ~ '(name|title|label|subject|slug)$' AND category = 'S' AND NOT EXISTS (
              SELECT FROM pg_constraint WHERE conrelid = $1 AND contype = 'p' AND attnum = ANY(conkey)) ORDER BY attnum
                  LIMIT 1), ''),
    (SELECT relname::text FROM pg_class WHERE oid = $1)
