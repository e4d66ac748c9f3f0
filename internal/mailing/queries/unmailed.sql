-- name: owe :exec
INSERT INTO nightjar.unmailed (run_id, kind, period, job, ends_at, terms)
VALUES (@run_id, @kind, @period, @job, @ends_at, (@terms::text)::json)
ON CONFLICT (run_id, kind) DO UPDATE SET terms = excluded.terms;

-- name: periodsEnded :many
SELECT DISTINCT period FROM nightjar.unmailed
WHERE kind = @kind AND ends_at <= now() AND (@job::text = '' OR job = @job::text) ORDER BY period;

-- name: entries :many
SELECT run_id, terms, created_at FROM nightjar.unmailed WHERE kind = @kind AND period = @period;

-- name: settle :exec
DELETE FROM nightjar.unmailed WHERE kind = @kind AND run_id = ANY(@runs::bigint[]);

-- name: unmailed :many
SELECT DISTINCT run_id FROM nightjar.unmailed WHERE run_id = ANY(@runs::bigint[]);
