-- This joins several jobs' results into one for each account, with a section for each job. Its blank is the union of
-- their tables, each with its number in the jobs' names, which are $2.
(SELECT account, sum(removed)::bigint AS removed, sum(kept)::bigint AS kept, sum(expiring)::bigint AS expiring,
    sum(stranded)::bigint AS stranded,
    NULL::text[] AS labels, NULL::text[] AS expiring_labels, NULL::text[] AS stranded_labels, NULL::json AS details,
    json_agg(coalesce(details, '{}') || jsonb_strip_nulls(jsonb_build_object(
        'job', ($2::text[])[job], 'removed', removed, 'kept', kept, 'labels', labels,
        'expiring', nullif(expiring, 0), 'expiring_labels', expiring_labels,
        'stranded', nullif(stranded, 0), 'stranded_labels', stranded_labels)) ORDER BY job) AS sections
FROM (%s) AS results GROUP BY account)
