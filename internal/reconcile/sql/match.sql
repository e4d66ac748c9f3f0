-- This does a night's matching for the run $1 in one statement, and returns the number of the provider's records,
-- of the application's, and of pairs.
--
-- A provider record counts once, also if an earlier night had it. Its content is part of its identity, so an id that
-- comes back with another amount shows up as a difference and is not dropped. Only the records whose ids hash alike
-- are compared for that, and their repeats are then subtracted. Records that agree cancel out, and what is left of
-- each group joins the differences. The grace $2 starts when the window closes, or a day after a record that lies
-- beyond it, as the last rows of an export may.
--
-- $3, $4 and $5 are the run's job, account and window's end, and $6 has the account's other runs. For a further run of
-- a window, $7 is the run that it replaces, and the runs $8 have not counted the records that $7 had.
WITH run AS (SELECT $1::bigint AS id, $3::text AS job, $4::text AS account, $5::timestamptz AS window_end),
staged AS NOT MATERIALIZED (SELECT * FROM nightjar.records WHERE run_id = $1),
span AS (SELECT min(first_at) AS first_at, max(last_at) AS last_at FROM staged WHERE side = 'provider'),
chunks AS NOT MATERIALIZED (
    SELECT e.* FROM nightjar.records e
    WHERE e.job = (SELECT job FROM run) AND e.account = (SELECT account FROM run) AND e.side = 'provider'
        AND e.last_at >= (SELECT first_at FROM span) AND e.first_at <= (SELECT last_at FROM span)
        AND (e.run_id = $1 OR e.run_id = ANY($6::bigint[]))
), hashed AS NOT MATERIALIZED (
    SELECT hashtextextended(unnest(ids COLLATE "C"), 0) AS hash FROM chunks
), suspects AS MATERIALIZED (
    SELECT hash FROM (SELECT hash FROM hashed ORDER BY 1) sorted
    WHERE (SELECT count(DISTINCT hash) < count(*) FROM hashed) -- Most nights have none, and this tells it soonest.
    GROUP BY 1 HAVING count(*) > 1
), read AS NOT MATERIALIZED (
    SELECT run_id, unnest(ids COLLATE "C") AS id, unnest(keys COLLATE "C") AS key, unnest(amounts) AS amount,
        unnest(lines COLLATE "C") AS line, unnest(gross) AS gross, unnest(fees) AS fee
    FROM chunks
), repeats AS MATERIALIZED (
    SELECT * FROM (
        SELECT *, row_number() OVER (PARTITION BY id, key, amount, line, gross ORDER BY run_id = $1) AS nth
        FROM (SELECT *, bool_or(run_id = $7) OVER (PARTITION BY id, key, amount, line, gross) AS had FROM read
              WHERE hashtextextended(id, 0) IN (SELECT hash FROM suspects) AND EXISTS (SELECT FROM suspects)) suspected
        WHERE run_id <> $7 AND NOT (had AND run_id = ANY($8::bigint[]))) numbered
    WHERE nth > 1 AND run_id = $1
), totals AS MATERIALIZED (
    SELECT line, sum(n) AS records, sum(gross) AS gross, sum(fee) AS fees
    FROM (SELECT unnest(lines COLLATE "C") AS line, 1 AS n, unnest(gross) AS gross, unnest(fees) AS fee FROM staged
        WHERE side = 'provider'
          UNION ALL SELECT line, -1, -gross, -fee FROM repeats) counted
    GROUP BY line HAVING sum(n) > 0
), totalled AS (
    INSERT INTO nightjar.totals (run_id, currency, kind, records, gross, fees)
    SELECT $1, left(line, 3), substr(line, 5), records, gross, fees FROM totals
), uneven AS MATERIALIZED (
    SELECT amount, key, sum(sign) AS surplus, sum(n) AS records, max(at) AS at
    FROM (SELECT unnest(amounts) AS amount, unnest(keys COLLATE "C") AS key, sign, 1 AS n, unnest(times) AS at
          FROM (SELECT *, CASE side WHEN 'provider' THEN 1 ELSE -1 END AS sign FROM staged OFFSET 0) signed
          UNION ALL SELECT amount, key, -1, -1, NULL FROM repeats) sides
    GROUP BY amount, key HAVING sum(sign) <> 0
), waiting AS (
    INSERT INTO nightjar.differences (run_id, job, account, side, kind, currency, reference, amount, occurred_at,
        repeated, grace_ends)
    SELECT run.id, run.job, run.account, CASE WHEN surplus > 0 THEN 'provider' ELSE 'internal' END,
        split_part(key, ' ', 1), split_part(key, ' ', 2), substr(key, strpos(key, ' ') + 5), amount, at,
            records > abs(surplus),
        CASE WHEN at >= run.window_end THEN least(at + interval '1 day', now()) ELSE run.window_end END + $2::interval
    FROM run, (SELECT *, generate_series(1, abs(surplus)) FROM uneven WHERE key <> '' ORDER BY at, key) each
)
SELECT p.records, i.records, (p.records + i.records - (SELECT coalesce(sum(abs(surplus)), 0)::bigint FROM uneven)) / 2
FROM (SELECT coalesce(sum(records), 0)::bigint AS records FROM totals) p,
    (SELECT coalesce(sum(cardinality(amounts)), 0)::bigint AS records FROM staged WHERE side = 'internal') i
