-- This makes a temporary table of each account's result over some runs of one job. A row that was kept is found again
-- by each run, so only one run counts for those. The planner is kept from sorting, which would shuffle the labels. The
-- blanks are the table, the runs, the number of labels, the one run for kept rows, and whether the job has links.
SET LOCAL enable_sort = off;
CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS
WITH entries AS NOT MATERIALIZED (
    SELECT outcome, goes_on, unnest(accounts) COLLATE "C" AS account, unnest(labels) AS label, unnest(links) AS link,
        unnest(sizes) AS size
    FROM (SELECT * FROM nightjar.page_results WHERE run_id IN (%[2]s) AND (outcome <> 'kept' OR run_id = %[4]d)
        ORDER BY goes_on, run_id, page_id, id) AS results
), gone AS (
    -- Nearly all entries are of this kind, so they are spared the other kinds' sums.
    SELECT account, count(*) + coalesce(sum(size - 1), 0)::bigint AS removed,
        (array_agg(label) FILTER (WHERE label IS NOT NULL))[:%[3]d] AS labels,
        (array_agg(link) FILTER (WHERE %[5]t AND label IS NOT NULL))[:%[3]d] AS links
    FROM entries WHERE outcome = 'removed' GROUP BY account
), staying AS (
    SELECT account, sum(coalesce(size, 1))::bigint AS kept, count(*) FILTER (WHERE outcome = 'stranded') AS stranded,
        (array_agg(label) FILTER (WHERE outcome = 'stranded' AND label IS NOT NULL))[:%[3]d] AS stranded_labels
    FROM entries WHERE outcome IN ('kept', 'stranded') GROUP BY account
), announced AS (
    SELECT account, sum(size)::bigint AS expiring, min(goes_on) AS removal_date, max(goes_on) AS last_removal_date,
        (array_agg(label) FILTER (WHERE label IS NOT NULL))[:%[3]d] AS expiring_labels,
        (array_agg(link) FILTER (WHERE %[5]t AND label IS NOT NULL))[:%[3]d] AS expiring_links,
        (array_agg(goes_on) FILTER (WHERE label IS NOT NULL))[:%[3]d] AS expiring_dates
    FROM entries WHERE outcome = 'expiring' GROUP BY account
)
SELECT account, coalesce(removed, 0) AS removed, coalesce(kept, 0) AS kept, coalesce(stranded, 0) AS stranded,
    stranded_labels, coalesce(expiring, 0) AS expiring, labels, expiring_labels, NULL::json AS sections,
    CASE WHEN links IS NOT NULL OR expiring > 0 THEN jsonb_strip_nulls(jsonb_build_object(
        'links', links, 'expiring_links', expiring_links, 'expiring_dates', expiring_dates,
        'removal_date', removal_date, 'last_removal_date', last_removal_date)) END AS details
FROM gone FULL JOIN staying USING (account) FULL JOIN announced USING (account);
SET LOCAL enable_sort = on
