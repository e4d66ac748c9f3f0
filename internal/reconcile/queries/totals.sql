-- name: sumsByQuarterHour :many
-- sumsByQuarterHour sums the sources' records. Every time zone's days begin on a quarter of an hour.
SELECT r.source_id, coalesce(r.at, s.window_start)::timestamptz AS at, r.line::text AS line, r.records,
    r.gross::text AS gross, r.fees::text AS fees
FROM (
    SELECT source_id, date_bin('15 minutes', at, 'epoch'::timestamptz) AS at, line, count(*) AS records,
        sum(gross) AS gross, sum(fee) AS fees
    FROM (SELECT source_id, unnest(times) AS at, unnest(lines COLLATE "C") AS line, unnest(gross) AS gross,
            unnest(fees) AS fee, unnest(hidden) AS hidden
          FROM nightjar.chunks WHERE source_id = ANY(@sources::bigint[])) record
    WHERE hidden IS NOT TRUE GROUP BY 1, 2, 3) r
JOIN nightjar.sources s ON s.id = r.source_id AND s.id = ANY(@sources::bigint[]);

-- name: totalsInsert :exec
INSERT INTO nightjar.totals (source_id, date, currency, kind, records, gross, fees)
SELECT t.source_id, t.date::date, left(t.line, 3), substr(t.line, 5), sum(t.records), sum(t.gross::numeric),
    sum(t.fees::numeric)
FROM (SELECT unnest(@sources::bigint[]) AS source_id, unnest(@dates::text[]) AS date, unnest(@lines::text[]) AS line,
    unnest(@records::bigint[]) AS records, unnest(@gross::text[]) AS gross, unnest(@fees::text[]) AS fees) t
GROUP BY t.source_id, t.date, t.line;

-- name: totalsDelete :exec
DELETE FROM nightjar.totals WHERE source_id = ANY(@sources::bigint[]);

-- name: totalsByDate :many
SELECT date::date, currency, kind, sum(records)::bigint AS records, sum(gross)::text AS gross, sum(fees)::text AS fees
FROM nightjar.totals WHERE source_id = ANY(@sources::bigint[]) GROUP BY 1, 2, 3;

-- name: totalsWithin :many
-- totalsWithin sums the sources' totals, for the records' dates in a range.
SELECT currency, kind, sum(records)::bigint AS records, sum(gross)::text AS gross, sum(fees)::text AS fees,
    sum(gross - fees)::text AS net
FROM nightjar.totals
WHERE source_id = ANY(@sources::bigint[]) AND date BETWEEN (@first::text)::date AND (@last::text)::date
GROUP BY 1, 2 ORDER BY 1, 2;

-- name: sourcesOfDays :many
SELECT s.id FROM (SELECT unnest(@accounts::text[]) AS account, unnest(@starts::timestamptz[]) AS window_start) day
JOIN nightjar.sources s ON s.job = @job AND s.account = day.account AND s.window_start = day.window_start
WHERE s.side = 'provider' AND s.state <> 'staged';

-- name: recordsByKind :many
SELECT kind, sum(records)::bigint AS records,
    coalesce(sum(records) FILTER (WHERE source_id = ANY(@own::bigint[])), 0)::bigint AS own
FROM nightjar.totals WHERE source_id = ANY(@sources::bigint[]) GROUP BY 1;
