-- This gives a row for each report. Its blanks are the recipients and the results, and $1 says to tell everyone.
SELECT account, t.address, t.name, t.send_at, r.removed, r.kept, r.expiring, r.labels, r.expiring_labels,
    r.stranded, r.stranded_labels, r.sections, r.details::json, t.extras::json
FROM %s t LEFT JOIN %s r USING (account)
WHERE t.address <> '' AND t.muted IS NOT TRUE AND (r.removed > 0 OR r.expiring > 0 OR r.stranded > 0 OR $1)
