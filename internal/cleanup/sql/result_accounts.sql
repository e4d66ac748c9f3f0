-- This lists the accounts in the results of the run $1.
SELECT unnest(accounts) FROM nightjar.page_results WHERE run_id = $1
