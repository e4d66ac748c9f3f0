-- name: RunsToPrune :many
-- RunsToPrune lists the finished runs that are old enough for a retention tier and have not been through it.
SELECT id FROM nightjar.runs WHERE pruned = (@tier::smallint) - 1 AND finished_at < now() - (@age::interval) ORDER BY id;

-- name: MarkPruned :exec
UPDATE nightjar.runs SET pruned = @tier WHERE id = @id AND finished_at IS NOT NULL;

-- name: PruneAgain :exec
-- PruneAgain sends the runs of some mailings through retention once more, for reports that were unsettled before.
UPDATE nightjar.runs r SET pruned = 0
WHERE r.pruned > 0 AND r.id IN (SELECT m.run_id FROM nightjar.mailings m WHERE m.id = ANY(@mailings::uuid[]));

-- name: PrunePages :execrows
DELETE FROM nightjar.pages WHERE id IN (SELECT p.id FROM nightjar.pages p WHERE p.run_id = @run_id LIMIT 2000);
