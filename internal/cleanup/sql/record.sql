-- This follows a WITH clause that gives nightjar_rows. It stores those rows as a page's result, and returns their
-- number. Only each account's first labels are kept, so that a huge account stays small. Its blanks are the run, the
-- page, the outcome, the fingerprint of the account's expression, and the number of labels.
, nightjar_stored AS (
    INSERT INTO nightjar.page_results (run_id, page_id, outcome, keyed_by, accounts, labels)
    SELECT %d, %d, '%s', '%s', array_agg(account), array_agg(CASE WHEN rank <= %d THEN label END)
    FROM (SELECT account, label, row_number() OVER (PARTITION BY account COLLATE "C" ORDER BY n) AS rank
          FROM (SELECT *, row_number() OVER () AS n FROM nightjar_rows) numbered) ranked
    HAVING count(*) > 0 RETURNING cardinality(accounts) AS n)
SELECT coalesce(sum(n), 0)::bigint FROM nightjar_stored
