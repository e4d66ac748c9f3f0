-- This makes two temporary tables: each account's result, and its distinct recipients as the last plan that found any
-- read them. The tables have no statistics, so the planner is kept from nested loops; and it is kept from sorting the
-- results, which would shuffle the labels. A cancelled run warns nobody, since its rule is in doubt.
SET LOCAL work_mem = '96MB'; SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off;
CREATE TEMPORARY TABLE nightjar_results ON COMMIT DROP AS
SELECT account COLLATE "C" AS account,
    count(*) FILTER (WHERE outcome = 'removed') AS removed,
    count(*) FILTER (WHERE outcome IN ('kept', 'stranded')) AS kept,
    count(*) FILTER (WHERE outcome = 'stranded') AS stranded,
    (array_agg(label) FILTER (WHERE outcome = 'stranded' AND label IS NOT NULL))[:%[2]d] AS stranded_labels,
    count(*) FILTER (WHERE outcome = 'expiring') AS expiring,
    (array_agg(label) FILTER (WHERE outcome = 'removed' AND label IS NOT NULL))[:%[2]d] AS labels,
    (array_agg(label) FILTER (WHERE outcome = 'expiring' AND label IS NOT NULL))[:%[2]d] AS expiring_labels
FROM (SELECT outcome, unnest(accounts) AS account, unnest(labels) AS label
      FROM (SELECT * FROM nightjar.page_results WHERE run_id = %[1]d AND (outcome <> 'expiring' OR NOT %[3]t)
            ORDER BY page_id, id) AS results) AS rows
GROUP BY 1;
SET LOCAL enable_sort = on;
CREATE TEMPORARY TABLE nightjar_recipients ON COMMIT DROP AS
SELECT DISTINCT ON (account, lower(address)) *
FROM (SELECT *, max(plan_id) OVER (PARTITION BY account) AS last_plan
      FROM (SELECT plan_id, unnest(accounts) COLLATE "C" AS account, unnest(addresses) COLLATE "C" AS address,
                   unnest(names) AS name, unnest(send_at) AS send_at
            FROM nightjar.recipients WHERE run_id = %[1]d) AS frozen) AS planned
WHERE plan_id = last_plan
ORDER BY account, lower(address), name = '', address DESC
