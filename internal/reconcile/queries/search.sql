-- name: chunksToSearch :many
-- chunksToSearch lists stored chunks from the newest day back, as far as a search looks at once.
SELECT c.id, s.date FROM nightjar.sources s JOIN nightjar.chunks c ON c.source_id = s.id
WHERE s.state = 'live' AND s.date <= (@last::text)::date AND (@job::text = '' OR s.job = @job::text)
    AND (@account::text = '' OR s.account = @account::text)
ORDER BY s.date DESC, c.id DESC OFFSET @skip::integer LIMIT @most::integer;

-- name: recordsWithReference :many
-- recordsWithReference unpacks only the chunks that have one of the reference's hashes.
SELECT s.job, s.account, s.side, s.date, s.name AS file, r.key::text AS key, r.amount::bigint AS amount,
    coalesce(r.at, s.window_start)::timestamptz AS occurred_at
FROM (SELECT k.source_id, k.keys, k.amounts, k.times, k.hidden FROM nightjar.chunks k
      WHERE k.id = ANY(@chunks::bigint[]) AND k.hashes && @hashes::int4[] OFFSET 0) c
JOIN nightjar.sources s ON s.id = c.source_id, LATERAL (
    SELECT unnest(c.keys) AS key, unnest(c.amounts) AS amount, unnest(c.times) AS at, unnest(c.hidden) AS hidden) r
WHERE r.hidden IS NOT TRUE AND substr(r.key, strpos(r.key, ' ') + 5) = @reference::text
ORDER BY occurred_at, s.side DESC LIMIT 200;
