-- This lists the accounts whose recipients the run $1 has stored.
SELECT unnest(accounts) FROM nightjar.recipients WHERE run_id = $1
