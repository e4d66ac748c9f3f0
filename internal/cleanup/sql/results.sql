-- This makes a temporary table of each account's result over some runs of one job. A row that was kept or is expiring
-- is found again by each run, so only one run counts for each of those. The planner is kept from sorting, which would
-- shuffle the labels. The blanks are the table, the runs, the number of labels, and the one run each for kept and
-- for expiring rows.
SET LOCAL enable_sort = off;
CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS
SELECT account COLLATE "C" AS account,
    coalesce(sum(coalesce(size, 1)) FILTER (WHERE outcome = 'removed'), 0)::bigint AS removed,
    coalesce(sum(coalesce(size, 1)) FILTER (WHERE outcome IN ('kept', 'stranded')), 0)::bigint AS kept,
    count(*) FILTER (WHERE outcome = 'stranded') AS stranded,
    (array_agg(label) FILTER (WHERE outcome = 'stranded' AND label IS NOT NULL))[:%[3]d] AS stranded_labels,
    count(*) FILTER (WHERE outcome = 'expiring') AS expiring,
    (array_agg(label) FILTER (WHERE outcome = 'removed' AND label IS NOT NULL))[:%[3]d] AS labels,
    (array_agg(label) FILTER (WHERE outcome = 'expiring' AND label IS NOT NULL))[:%[3]d] AS expiring_labels,
    NULL::json AS sections
FROM (SELECT outcome, unnest(accounts) AS account, unnest(labels) AS label, unnest(sizes) AS size
      FROM (SELECT * FROM nightjar.page_results
            WHERE run_id IN (%[2]s)
                AND CASE outcome WHEN 'kept' THEN run_id = %[4]d WHEN 'expiring' THEN run_id = %[5]d ELSE true END
            ORDER BY run_id, page_id, id) AS results) AS rows
GROUP BY 1;
SET LOCAL enable_sort = on
