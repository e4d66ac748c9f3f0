-- This gives a row of the tally for each account. Its blanks are the results and the recipients.
SELECT account, coalesce(r.removed, 0) AS removed, coalesce(r.expiring, 0) AS expiring,
    coalesce(r.removed + r.expiring + r.stranded > 0, false) AS has_news, coalesce(t.usable, 0) AS usable,
    coalesce(t.unusable, false) AS unusable, coalesce(t.muted, false) AS muted
FROM %s r FULL JOIN (
    SELECT account, count(*) FILTER (WHERE address <> '' AND muted IS NOT TRUE) AS usable,
        bool_or(address = '' AND muted IS NOT TRUE) AS unusable, bool_or(muted) AS muted
    FROM %s GROUP BY account) t USING (account)
