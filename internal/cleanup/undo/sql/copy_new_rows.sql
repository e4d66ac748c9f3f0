-- This adds to the part $1 what has become of its rows. The blanks are its table, and the key's columns there and in
-- the copy.
UPDATE nightjar.copies c SET new_rows = ARRAY(
    SELECT (SELECT ROW(t.*)::text FROM %[1]s t WHERE (%[2]s) = (%[3]s))
    FROM (SELECT copy::%[1]s AS old, n FROM unnest(c.old_rows) WITH ORDINALITY e (copy, n) OFFSET 0) e ORDER BY n)
WHERE c.id = $1
