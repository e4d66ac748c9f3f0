-- This lists the pages of the runs $1 that have copies, or copies of the account $2. A page that had to wait for
-- another has stored its copies later, so going backwards puts back whatever a row refers to before that row.
SELECT run_id, page_id FROM nightjar.copies
WHERE run_id = ANY($1::bigint[]) AND ($2::text IS NULL OR $2 = ANY(accounts))
GROUP BY 1, 2 ORDER BY max(id) DESC
