-- This drops the warnings of the job $1 whose mark is not among those that a query gives. The query is the blank.
DELETE FROM nightjar.warnings w
WHERE w.job = $1 AND NOT EXISTS (SELECT FROM (%s) live (mark) WHERE live.mark = w.mark)
