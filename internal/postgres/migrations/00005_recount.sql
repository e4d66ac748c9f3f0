-- +goose Up

-- Package run. A job may order its work in any number of stages, so the finalizer's is now the highest.
UPDATE nightjar.pages SET stage = 32001 WHERE kind = 'finalize' AND state <> 'done';
-- What the pages gave as the reasons why some of their work could not be done.
ALTER TABLE nightjar.runs ADD cause text NOT NULL DEFAULT '';

-- Package cleanup. A run that has been planned counts what remains before it is finalized.
INSERT INTO nightjar.pages (run_id, kind, stage, input)
SELECT r.id, 'recount', 32000, '' FROM nightjar.runs r
WHERE r.kind = 'cleanup' AND r.state IN ('open', 'held') AND NOT r.cancelling
    AND NOT EXISTS (SELECT FROM nightjar.pages p WHERE p.run_id = r.id AND p.kind = 'plan' AND p.state <> 'done');
UPDATE nightjar.pages SET state = 'cancelled', token = NULL WHERE kind = 'recipients' AND state <> 'done';

-- How many rows each entry stands for. Without it, each stands for one.
ALTER TABLE nightjar.page_results ADD sizes bigint[];
