SELECT DISTINCT run_id FROM nightjar.copies WHERE run_id = ANY($1::bigint[])
