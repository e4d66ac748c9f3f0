-- This locks the parts of the job $1 that have rows of the account $2.
SELECT id, date FROM nightjar.copies WHERE job = $1 AND $2 = ANY(accounts) ORDER BY id FOR UPDATE
