-- This makes a temporary table of each account's result over some runs of one job. A row that was kept or is expiring
-- is found again by each run, so only one run counts for each of those. The planner is kept from sorting, which would
-- shuffle the labels. The blanks are the table, the runs, the number of labels, and the one run each for kept and
-- for expiring rows.
SET LOCAL enable_sort = off;
CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS
WITH entries AS NOT MATERIALIZED (
    SELECT outcome, unnest(accounts) COLLATE "C" AS account, unnest(labels) AS label, unnest(sizes) AS size
    FROM (SELECT * FROM nightjar.page_results
        WHERE run_id IN (%[2]s)
            AND CASE outcome WHEN 'kept' THEN run_id = %[4]d WHEN 'expiring' THEN run_id = %[5]d ELSE true END
        ORDER BY run_id, page_id, id) AS results
), gone AS (
    -- Nearly all entries are of this kind, so they are spared the other kinds' sums.
    SELECT account, count(*) + coalesce(sum(size - 1), 0)::bigint AS removed,
        (array_agg(label) FILTER (WHERE label IS NOT NULL))[:%[3]d] AS labels
    FROM entries WHERE outcome = 'removed' GROUP BY account
), staying AS (
    SELECT account, sum(coalesce(size, 1)) FILTER (WHERE outcome <> 'expiring')::bigint AS kept,
        count(*) FILTER (WHERE outcome = 'stranded') AS stranded,
        (array_agg(label) FILTER (WHERE outcome = 'stranded' AND label IS NOT NULL))[:%[3]d] AS stranded_labels,
        count(*) FILTER (WHERE outcome = 'expiring') AS expiring,
        (array_agg(label) FILTER (WHERE outcome = 'expiring' AND label IS NOT NULL))[:%[3]d] AS expiring_labels
    FROM entries WHERE outcome <> 'removed' GROUP BY account
)
SELECT account, coalesce(removed, 0) AS removed, coalesce(kept, 0) AS kept, coalesce(stranded, 0) AS stranded,
    stranded_labels, coalesce(expiring, 0) AS expiring, labels, expiring_labels, NULL::json AS sections
FROM gone FULL JOIN staying USING (account);
SET LOCAL enable_sort = on
