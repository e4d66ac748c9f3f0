-- This gives a row of the tally for each account that sum_up.sql found, or that has a recipient which is no address.
SELECT account, coalesce(r.removed, 0), coalesce(r.removed + r.expiring + r.stranded > 0, false),
    coalesce(t.usable, false), coalesce(t.unusable, false)
FROM nightjar_results r FULL JOIN (
    SELECT account, bool_or(address <> '') AS usable, bool_or(address = '') AS unusable
    FROM nightjar_recipients GROUP BY account) t USING (account)
WHERE r.account IS NOT NULL OR t.unusable
