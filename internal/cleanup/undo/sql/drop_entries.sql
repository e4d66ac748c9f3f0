-- This takes out of the part $1 the rows with the numbers $2, and those of the account $3. It gives how many went. A
-- part that has no row left goes too.
WITH staying AS (
    SELECT count(*) AS size, array_agg(family) FILTER (WHERE c.families IS NOT NULL) AS families,
        array_agg(account) FILTER (WHERE c.accounts IS NOT NULL) AS accounts, array_agg(old) AS old_rows,
        array_agg(new) FILTER (WHERE c.new_rows IS NOT NULL) AS new_rows
    FROM nightjar.copies c,
        unnest(c.families, c.accounts, c.old_rows, c.new_rows) WITH ORDINALITY e (family, account, old, new, n)
    WHERE c.id = $1 AND c.size > cardinality($2::bigint[]) AND n <> ALL($2::bigint[]) AND (account = $3) IS NOT TRUE
), emptied AS (
    DELETE FROM nightjar.copies c USING staying s WHERE c.id = $1 AND s.size = 0
), thinned AS (
    UPDATE nightjar.copies c
    SET size = s.size, families = s.families, accounts = s.accounts, old_rows = s.old_rows, new_rows = s.new_rows
    FROM staying s WHERE c.id = $1 AND s.size > 0
)
SELECT c.size - s.size FROM nightjar.copies c, staying s WHERE c.id = $1
