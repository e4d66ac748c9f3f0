-- name: untoldCount :one
SELECT count(*) FROM nightjar.untold
WHERE CASE WHEN @run_id::bigint <> 0 THEN run_id = @run_id::bigint ELSE account = @account::text END;

-- name: untoldList :many
SELECT run_id, account, removed, expiring, muted FROM nightjar.untold
WHERE CASE WHEN @run_id::bigint <> 0 THEN run_id = @run_id::bigint ELSE account = @account::text END
ORDER BY run_id DESC, muted, removed DESC, account OFFSET @skip::integer LIMIT @most::integer;

-- name: untoldPrune :exec
DELETE FROM nightjar.untold WHERE run_id = @run_id;
