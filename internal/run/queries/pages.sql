-- name: pagesInsert :exec
INSERT INTO nightjar.pages (run_id, kind, stage, input, pinned, due_at)
SELECT @run_id, p.kind, p.stage, p.input, p.pinned, clock_timestamp() + p.delay
FROM (SELECT unnest(@kinds::text[]) AS kind, unnest(@stages::smallint[]) AS stage,
    unnest(@inputs::bytea[]) AS input, unnest(@delays::interval[]) AS delay, unnest(@pinned::boolean[]) AS pinned) p;

-- name: pagePin :execrows
-- pagePin changes no row once the run is being cancelled, unless the page was pinned before.
UPDATE nightjar.pages p SET pinned = @pinned, input = @input
WHERE p.id = @id AND p.token = @token::uuid AND p.due_at > clock_timestamp()
    AND (p.pinned OR NOT EXISTS (SELECT FROM nightjar.runs r WHERE r.id = p.run_id AND r.cancelling));

-- name: pageFence :execrows
SELECT id FROM nightjar.pages WHERE id = @id AND token = @token::uuid AND due_at > clock_timestamp() FOR SHARE;

-- name: pageSetNote :exec
UPDATE nightjar.pages SET note = @note WHERE id = @id AND token = @token::uuid;

-- name: pageClaim :many
-- pageClaim leases the next page of the lowest unfinished stage of an open run. A lease that ran out is noted in the
-- page's history, and so is one that an earlier runner left, since the run's lease has passed to this one.
UPDATE nightjar.pages p SET state = 'leased', token = @token::uuid, holder = @holder, attempts = p.attempts + 1,
    due_at = clock_timestamp() + @term::interval, started_at = clock_timestamp(), ended_at = NULL, note = '',
    history = CASE WHEN p.state = 'leased' THEN p.history || jsonb_build_object(
        'holder', p.holder, 'started_at', p.started_at, 'ended_at', p.due_at, 'outcome', 'expired') ELSE p.history END
WHERE p.id = (
    SELECT c.id FROM nightjar.pages c
    WHERE c.run_id = @run_id AND c.state IN ('pending', 'leased') AND (c.kind = 'external') = @external::boolean
        AND c.due_at <= statement_timestamp() AND (c.token = @token::uuid) IS NOT TRUE
        AND c.stage = (SELECT min(s.stage) FROM nightjar.pages s
                       WHERE s.run_id = @run_id AND s.state IN ('pending', 'leased', 'failed'))
        AND EXISTS (SELECT FROM nightjar.runs r JOIN nightjar.jobs j ON j.name = r.job
                    WHERE r.id = @run_id AND r.state = 'open' AND r.rule = @rule AND (r.cancelling OR NOT j.paused))
    ORDER BY c.due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING *;

-- name: pagesExpire :exec
UPDATE nightjar.pages SET due_at = least(due_at, clock_timestamp())
WHERE run_id = @run_id AND state = 'leased' AND kind <> 'external' AND token <> @token::uuid;

-- name: pagesRenew :execrows
UPDATE nightjar.pages SET due_at = clock_timestamp() + @term::interval
WHERE id IN (SELECT p.id FROM nightjar.pages p
             WHERE p.id = ANY(@ids::bigint[]) AND p.token = @token::uuid
                 AND (p.kind <> 'external' OR p.due_at > clock_timestamp())
             FOR UPDATE SKIP LOCKED);

-- name: pagesCancelled :many
SELECT id FROM nightjar.pages WHERE id = ANY(@ids::bigint[]) AND state = 'cancelled';

-- name: pageComplete :execrows
-- pageComplete is the fence: it changes no row for a stale token, and its transaction must then roll back.
UPDATE nightjar.pages SET state = 'done', token = NULL, ended_at = clock_timestamp(), counts = @counts,
    receipt = @receipt, input = '', note = @note
WHERE id = @id AND token = @token::uuid AND due_at > clock_timestamp();

-- name: pageReturn :execrows
UPDATE nightjar.pages p SET state = @state, token = NULL, ended_at = clock_timestamp(), note = @note,
    receipt = @receipt,
    due_at = clock_timestamp() + @delay::interval, attempts = p.attempts - (NOT @spent::boolean)::integer,
    history = CASE WHEN @spent::boolean THEN p.history || jsonb_build_object(
        'holder', p.holder, 'started_at', p.started_at, 'ended_at', clock_timestamp(), 'outcome', @note::text)
            ELSE p.history END
WHERE p.id = @id AND p.token = @token::uuid AND (p.kind <> 'external' OR p.due_at > clock_timestamp());

-- name: pagesOutstanding :many
-- pagesOutstanding sums up the lowest unfinished stage.
SELECT p.state, (p.kind = 'external')::boolean AS external, count(*) AS pages, min(p.id)::bigint AS first,
    (array_agg(p.note ORDER BY p.id))[1]::text AS note, (min(p.due_at) - clock_timestamp())::interval AS wait
FROM nightjar.pages p
WHERE p.run_id = @run_id AND p.state IN ('pending', 'leased', 'failed')
    AND p.stage = (SELECT min(s.stage) FROM nightjar.pages s
        WHERE s.run_id = @run_id AND s.state IN ('pending', 'leased', 'failed'))
GROUP BY 1, 2;

-- name: pagesCancel :exec
-- A pinned page is not cancelled. It moves to a stage before all others, so that it ends before any new plan begins.
UPDATE nightjar.pages c SET
    stage = CASE WHEN c.pinned THEN -1 ELSE c.stage END,
    state = CASE WHEN c.pinned THEN c.state ELSE 'cancelled' END,
    token = CASE WHEN c.pinned THEN c.token END,
    input = CASE WHEN c.pinned THEN c.input ELSE '' END,
    ended_at = CASE WHEN c.pinned THEN c.ended_at ELSE clock_timestamp() END
WHERE c.run_id = @run_id AND c.state IN ('pending', 'leased', 'failed') AND c.kind <> 'finalize';

-- name: pagesRetry :execrows
UPDATE nightjar.pages SET state = 'pending', attempts = 0, due_at = clock_timestamp()
WHERE run_id = @run_id AND state = 'failed' AND (@page::bigint = 0 OR id = @page::bigint);

-- name: pageByID :one
SELECT * FROM nightjar.pages WHERE id = @id;

-- name: pagesOfRun :many
SELECT id, kind, state, attempts, holder, started_at, ended_at, note, counts, history
FROM nightjar.pages WHERE run_id = @run_id
ORDER BY state = 'failed' DESC, state = 'leased' DESC, id OFFSET @skip::integer LIMIT @most::integer;

-- name: pagesOfRunCount :one
SELECT count(*) FROM nightjar.pages WHERE run_id = @run_id;

-- name: pageCounts :many
SELECT c.key::text AS counter, sum(c.value::bigint)::bigint AS total
FROM nightjar.pages p, jsonb_each_text(p.counts) AS c (key, value) WHERE p.run_id = @run_id GROUP BY 1;

-- name: runsAwaitingWorkers :many
-- runsAwaitingWorkers lists open runs with an external page that can be claimed, oldest window first.
SELECT r.* FROM nightjar.runs r
WHERE r.finished_at IS NULL AND r.state = 'open' AND r.job IN (SELECT j.name FROM nightjar.jobs j
    WHERE j.name = ANY(@jobs::text[]) AND NOT j.paused) AND EXISTS (
    SELECT FROM nightjar.pages p WHERE p.run_id = r.id AND p.kind = 'external' AND p.state IN ('pending', 'leased')
        AND p.due_at <= statement_timestamp())
ORDER BY r.window_start, r.id LIMIT 32;

-- name: pagesUnfinishedBeside :one
SELECT count(*) FROM nightjar.pages WHERE run_id = @run_id AND state IN ('pending', 'leased', 'failed') AND id <> @id;
