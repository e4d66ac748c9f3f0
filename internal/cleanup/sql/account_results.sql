-- This gives a row of the tally for each account. Its blanks are the results and the recipients.
SELECT account, coalesce(r.removed, 0), coalesce(r.removed + r.expiring + r.stranded > 0, false),
    coalesce(t.usable, 0), coalesce(t.unusable, false)
FROM %s r FULL JOIN (
    SELECT account, count(*) FILTER (WHERE address <> '') AS usable, bool_or(address = '') AS unusable
    FROM %s GROUP BY account) t USING (account)
