-- name: expire :exec
DELETE FROM nightjar.places WHERE expires_at <= clock_timestamp();

-- name: list :many
SELECT token, job, state, joined_at, since, frequent, target, children, transaction_timestamp()::timestamptz AS now
FROM nightjar.places WHERE expires_at > clock_timestamp() ORDER BY since, frequent DESC, job;

-- name: put :exec
-- put adds or renews a row. A runner takes over the row that a clock kept for its job, with its rank in the line.
WITH expected AS (
    DELETE FROM nightjar.places e WHERE e.job = @job AND e.state = 'expected' AND @state::text = 'waiting'
    RETURNING e.joined_at
)
INSERT INTO nightjar.places AS p (token, job, state, joined_at, since, expires_at, frequent, target, children)
SELECT @token, @job, @state::text, coalesce(min(joined_at), transaction_timestamp()),
    coalesce(min(joined_at), transaction_timestamp()),
    clock_timestamp() + @term::interval, @frequent, @target, coalesce(@children::bigint[], '{}')
FROM expected
ON CONFLICT (token) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at,
    since = CASE WHEN p.state = excluded.state THEN p.since ELSE transaction_timestamp() END;

-- name: renew :exec
UPDATE nightjar.places SET expires_at = clock_timestamp() + @term::interval WHERE token = ANY(@tokens::uuid[]);

-- name: leave :exec
DELETE FROM nightjar.places WHERE token = ANY(@tokens::uuid[]);
