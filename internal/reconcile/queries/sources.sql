-- name: sourceInsert :one
INSERT INTO nightjar.sources (run_id, job, account, side, state, date, window_start, window_end, batch, name, stamp)
VALUES (@run_id, @job, @account, @side, 'staged', @date, @window_start, @window_end, @batch, @name, @stamp)
RETURNING id;

-- name: sourceComplete :exec
UPDATE nightjar.sources SET hash = @hash, records = @records, left_out = @left_out, first_at = @first_at,
    last_at = @last_at
WHERE id = @id;

-- name: sourceOfWindow :one
-- sourceOfWindow finds the source that all of a run's pages from an API add to.
SELECT id FROM nightjar.sources WHERE run_id = @run_id AND state = 'staged' AND side = 'provider' AND name = '';

-- name: sourceRestamp :exec
UPDATE nightjar.sources SET stamp = @stamp
WHERE job = @job AND account = @account AND name = @name AND hash = @hash AND state <> 'staged';

-- name: sourcesOfAccount :many
SELECT * FROM nightjar.sources WHERE job = @job AND account = @account AND state <> 'staged'
ORDER BY window_start, id;

-- name: sourcesStaged :many
SELECT * FROM nightjar.sources WHERE run_id = @run_id AND state = 'staged' ORDER BY id;

-- name: sourcesDiscard :exec
WITH discarded AS (DELETE FROM nightjar.sources s WHERE s.run_id = @run_id AND s.state = 'staged' RETURNING s.id)
DELETE FROM nightjar.chunks WHERE source_id = ANY(ARRAY(SELECT id FROM discarded));

-- name: sourcesSwap :exec
WITH live AS (
    UPDATE nightjar.sources l SET state = 'live', records = CASE WHEN l.side = 'internal' OR l.name <> '' THEN l.records
        ELSE (SELECT coalesce(sum(t.records), 0) FROM nightjar.totals t WHERE t.source_id = l.id) END
    WHERE l.id = ANY(@incoming::bigint[])
), dropped AS (
    DELETE FROM nightjar.sources d WHERE d.id = ANY(@outgoing::bigint[])
)
DELETE FROM nightjar.chunks WHERE source_id = ANY(@outgoing::bigint[]);

-- name: chunkInsert :exec
INSERT INTO nightjar.chunks (source_id, first_at, last_at, hashes, keys, amounts, times, ids, lines, gross, fees)
VALUES (@source_id, @first_at, @last_at, @hashes, @keys, @amounts, @times, @ids, @lines, @gross, @fees);

-- name: chunksSpan :many
-- chunksSpan returns the stretch of time that the sources' records cover, if they have any.
SELECT min(first_at)::timestamptz AS first_at, max(last_at)::timestamptz AS last_at
FROM nightjar.chunks WHERE source_id = ANY(@sources::bigint[]) HAVING count(*) > 0;

-- name: chunksWithin :many
SELECT id FROM nightjar.chunks
WHERE source_id = ANY(@sources::bigint[]) AND last_at >= @first_at AND first_at <= @last_at;

-- name: chunkHidden :one
SELECT hidden, cardinality(keys) AS records FROM nightjar.chunks WHERE id = @id;

-- name: chunkSetHidden :exec
UPDATE nightjar.chunks SET hidden = @hidden WHERE id = @id;

-- name: idsRepeated :many
-- idsRepeated returns the hashes of the ids that the chunks have more than once, or have hidden.
SELECT r.hash::bigint FROM (
    SELECT hashtextextended(unnest(ids COLLATE "C"), 0) AS hash, unnest(hidden) AS hidden
    FROM nightjar.chunks WHERE id = ANY(@chunks::bigint[])) r
GROUP BY r.hash HAVING count(*) > 1 OR bool_or(r.hidden);
