-- This sums up the copies by job and date, for the job $1 or for all if that is empty.
SELECT job, date, sum(size)::bigint,
    sum(pg_column_size(old_rows)::bigint + coalesce(pg_column_size(new_rows), 0) + coalesce(pg_column_size(accounts), 0)
        + coalesce(pg_column_size(families), 0))::bigint, max(expires_at)
FROM nightjar.copies WHERE $1 IN (job, '') GROUP BY 1, 2 ORDER BY 1, 2
