-- This gives the bytes in each tier's tables, with their indexes and any room that awaits reuse.
SELECT sum(bytes) FILTER (WHERE tier = 1), sum(bytes) FILTER (WHERE tier = 2), sum(bytes) FILTER (WHERE tier = 3)
FROM (
    SELECT pg_total_relation_size(oid) AS bytes, CASE
        WHEN relname IN ('reports', 'attempts', 'recipients', 'page_results', 'unmailed', 'outbox') THEN 1
        WHEN relname IN ('sources', 'chunks', 'totals', 'unmatched') THEN 3
        ELSE 2 END AS tier
    FROM pg_class WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r' AND relname <> 'copies') tables
