-- name: now :one
SELECT now()::timestamptz;

-- name: lockName :exec
-- lockName holds an advisory lock until the transaction ends.
SELECT pg_advisory_xact_lock(hashtextextended('nightjar ' || @name::text, 0));

-- name: schemaExists :one
SELECT (to_regnamespace('nightjar') IS NOT NULL)::boolean;

-- name: leaseTake :execrows
INSERT INTO nightjar.leases AS l (name, token, holder, expires_at)
VALUES (@name, @token, @holder, clock_timestamp() + @term::interval)
ON CONFLICT (name) DO UPDATE SET token = excluded.token, holder = excluded.holder, expires_at = excluded.expires_at
WHERE l.expires_at <= clock_timestamp() OR l.token = excluded.token;

-- name: leaseRenew :execrows
UPDATE nightjar.leases SET expires_at = clock_timestamp() + @term::interval WHERE name = @name AND token = @token;

-- name: leaseRelease :exec
DELETE FROM nightjar.leases WHERE name = @name AND token = @token;

-- name: leaseExpiry :one
SELECT expires_at FROM nightjar.leases WHERE name = @name;

-- name: leasesLive :many
SELECT name FROM nightjar.leases WHERE name = ANY(@names::text[]) AND expires_at > clock_timestamp();
