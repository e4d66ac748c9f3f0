-- This drops the warnings of the job $1, up to the date $2, whose mark is not among those that a query gives. The query
-- is the blank.
DELETE FROM nightjar.warnings w
WHERE w.job = $1 AND w.goes_on <= $2 AND NOT EXISTS (SELECT FROM (%s) live (mark) WHERE live.mark = w.mark)
