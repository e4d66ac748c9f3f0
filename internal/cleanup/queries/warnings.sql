-- name: warningsWithdraw :exec
WITH listed AS (DELETE FROM nightjar.page_results p WHERE p.run_id = @run_id AND p.outcome = 'expiring')
DELETE FROM nightjar.warnings w WHERE w.job = @job AND w.run_id = @run_id;

-- name: warningsMailed :exec
UPDATE nightjar.warnings SET mailing_id = @mailing_id::uuid, mailed_at = now()
WHERE job = @job AND run_id = @run_id;

-- name: warningsForget :exec
DELETE FROM nightjar.warnings WHERE job = @job;

-- name: warningsAreStored :one
-- warningsAreStored asks the catalog, which needs no right to use the schema.
SELECT EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'nightjar' AND c.relname = 'warnings');

-- name: warningsFarthest :one
SELECT greatest(max(goes_on), @today::date)::date FROM nightjar.warnings WHERE job = @job;
