-- name: accountsWithin :many
SELECT DISTINCT account FROM nightjar.sources
WHERE job = @job AND state <> 'staged' AND window_end > @start AND window_start < @finish;

-- name: chargedSums :many
-- chargedSums sums the sources' compared records within a period, as they are stored.
SELECT split_part(line, ' ', 1)::text AS kind, split_part(line, ' ', 2)::text AS currency, records, amount
FROM (
    SELECT left(r.key, strpos(r.key, ' ') + 3) AS line, count(*) AS records, sum(r.amount)::bigint AS amount
    FROM (SELECT unnest(c.keys COLLATE "C") AS key, unnest(c.amounts) AS amount, unnest(c.hidden) AS hidden,
              unnest(c.times) AS at, s.window_start
          FROM nightjar.chunks c JOIN nightjar.sources s ON s.id = c.source_id
          WHERE c.source_id = ANY(@sources::bigint[]) AND s.id = ANY(@sources::bigint[])
              AND c.last_at >= @start::timestamptz AND c.first_at < @finish::timestamptz) r
    WHERE r.key <> '' AND r.hidden IS NOT TRUE
        AND coalesce(r.at, r.window_start) <@ tstzrange(@start::timestamptz, @finish::timestamptz)
    GROUP BY 1) sums;
