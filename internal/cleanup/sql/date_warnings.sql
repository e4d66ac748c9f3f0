-- This makes the warnings of the mailings $1 independent of their reports. The blank is the time from which w counts.
UPDATE nightjar.warnings w SET mailed_at = %[1]s WHERE w.mailing_id = ANY($1::uuid[]) AND %[1]s < 'infinity'
