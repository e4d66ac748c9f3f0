-- This stores one table's part of a page. The blanks are the values that describe it, and a query whose rows have the
-- columns family, account and copy. The last two say whether families and accounts are wanted.
INSERT INTO nightjar.copies (run_id, page_id, job, date, expires_at, change, table_name, table_id, columns, link,
    size, families, accounts, old_rows)
SELECT %[1]s, count(*), CASE WHEN %[3]t THEN array_agg(family) END, CASE WHEN %[4]t THEN array_agg(account) END,
    array_agg(copy)
FROM (%[2]s) AS copied HAVING count(*) > 0
