-- This makes a temporary table of each account's distinct recipients, as they were last read with any result. Its
-- blanks are the table and the runs.
CREATE TEMPORARY TABLE %[1]s ON COMMIT DROP AS
SELECT DISTINCT ON (account, lower(address)) *
FROM (SELECT *, max(reading) OVER (PARTITION BY account) AS last_reading
      FROM (SELECT dense_rank() OVER (ORDER BY run_id, plan_id) AS reading,
                unnest(accounts) COLLATE "C" AS account, unnest(addresses) COLLATE "C" AS address,
                unnest(names) AS name, unnest(send_at) AS send_at, unnest(muted) AS muted, unnest(extras) AS extras
            FROM nightjar.recipients WHERE run_id IN (%[2]s)) AS frozen) AS planned
WHERE reading = last_reading
ORDER BY account, lower(address), muted DESC, name = '', address DESC
