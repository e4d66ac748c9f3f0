SELECT account, t.address, t.name, t.send_at, r.removed, r.kept, r.expiring, r.labels, r.expiring_labels,
    r.stranded, r.stranded_labels
FROM nightjar_recipients t LEFT JOIN nightjar_results r USING (account)
WHERE t.address <> '' AND (r.removed > 0 OR r.expiring > 0 OR r.stranded > 0 OR $1)
