-- This gives a row of the tally for each account. Its blanks are the results and the recipients.
SELECT account, coalesce(r.removed, 0), coalesce(r.removed + r.expiring + r.stranded > 0, false),
    coalesce(t.usable, 0), coalesce(t.unusable, false), coalesce(t.muted, false)
FROM %s r FULL JOIN (
    SELECT account, count(*) FILTER (WHERE address <> '' AND muted IS NOT TRUE) AS usable,
        bool_or(address = '' AND muted IS NOT TRUE) AS unusable, bool_or(muted) AS muted
    FROM %s GROUP BY account) t USING (account)
