-- This locks and describes the parts of the page $2 of the run $1, parents first.
SELECT id, change, table_name, table_id::oid, columns, link FROM nightjar.copies
WHERE run_id = $1 AND page_id = $2 ORDER BY id FOR UPDATE
