-- This announces some rows for the job $1 and the run $2, with the date $3, and returns how many each account has. Its
-- blanks are the query for the rows and the number of labels. An account's first entry also stands for its rows that
-- have none.
WITH found (mark, account, label, link, place) AS (%[1]s), warned AS (
    INSERT INTO nightjar.warnings (job, mark, run_id, account, goes_on) SELECT $1, mark, $2, account, $3 FROM found
    ON CONFLICT DO NOTHING
), ranked AS (
    SELECT account, label, link, count(*) OVER (PARTITION BY account COLLATE "C") AS size,
        row_number() OVER (PARTITION BY account COLLATE "C" ORDER BY label IS NULL, place) AS n
    FROM found
), entries AS (
    SELECT *, dense_rank() OVER (ORDER BY account COLLATE "C") / 5000 AS part FROM ranked WHERE n <= %[2]d
), listed AS (
    INSERT INTO nightjar.page_results (run_id, outcome, goes_on, accounts, labels, links, sizes)
    SELECT $2, 'expiring', $3, array_agg(account), array_agg(label), array_agg(link),
        array_agg(CASE n WHEN 1 THEN size - least(size, %[2]d) + 1 ELSE 1 END)
    FROM (SELECT * FROM entries ORDER BY part, n) ordered GROUP BY part
)
SELECT account, size FROM entries WHERE n = 1
