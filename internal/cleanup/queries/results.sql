-- name: recipientsInsert :exec
INSERT INTO nightjar.recipients (run_id, plan_id, accounts, addresses, names, send_at, muted, extras)
VALUES (@run_id, @plan_id, @accounts, @addresses, @names, @send_at, @muted, @extras);

-- name: keptDelete :exec
DELETE FROM nightjar.page_results WHERE run_id = @run_id AND outcome = 'kept';

-- name: accountsWithRecipients :many
SELECT accounts FROM nightjar.recipients WHERE run_id = @run_id;

-- name: scratchDelete :exec
WITH results AS (DELETE FROM nightjar.page_results p WHERE p.run_id = ANY(@runs::bigint[]))
DELETE FROM nightjar.recipients r WHERE r.run_id = ANY(@runs::bigint[]);

-- name: resultsKeyedBy :many
SELECT DISTINCT keyed_by FROM nightjar.page_results WHERE run_id = @run_id AND outcome <> 'expiring';

-- name: resultInsert :exec
INSERT INTO nightjar.page_results (run_id, page_id, outcome, keyed_by, accounts, labels)
VALUES (@run_id, @page_id, @outcome, @keyed_by, ARRAY[@account::text], ARRAY[sqlc.narg(label)::text]);
