-- This deletes a few pages whose time is up, each as a whole. It gives the rows that went, by job and date.
WITH due AS (
    SELECT run_id, page_id FROM nightjar.copies WHERE expires_at <= now() ORDER BY expires_at LIMIT 20
), purged AS (
    DELETE FROM nightjar.copies WHERE (run_id, page_id) IN (TABLE due) RETURNING job, date, size
)
SELECT job, date, sum(size)::bigint FROM purged GROUP BY 1, 2
