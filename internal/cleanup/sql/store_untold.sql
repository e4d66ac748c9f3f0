-- This stores the accounts that will not be told. Its blanks are the run and account_results.sql.
INSERT INTO nightjar.untold (run_id, account, removed, expiring, muted)
SELECT %d, account, removed, expiring, muted FROM (%s) accounts WHERE has_news AND usable = 0
