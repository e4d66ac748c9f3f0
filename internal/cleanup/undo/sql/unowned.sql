-- This says until when the job $1 has copies that were made without `account`, if it has any.
SELECT max(expires_at) FROM nightjar.copies WHERE job = $1 AND accounts IS NULL
