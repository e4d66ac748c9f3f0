-- This adds to the part $1 what has become of its rows. Unless $2 is null, it narrows the part to those columns. The
-- blanks are its table, the key's columns there and in the copy, and the columns to keep there and in the copy.
UPDATE nightjar.copies c SET (old_rows, new_rows) = (
    SELECT array_agg(ROW(%[5]s)::text), array_agg((SELECT ROW(%[4]s)::text FROM %[1]s t WHERE (%[2]s) = (%[3]s)))
    FROM (SELECT copy::%[1]s AS old FROM unnest(c.old_rows) AS copy OFFSET 0) e),
    columns = coalesce((
        SELECT jsonb_agg(described ORDER BY array_position($2::text[], described->>'name'))
        FROM jsonb_array_elements(c.columns) AS described WHERE described->>'name' = ANY($2::text[])), c.columns)
WHERE c.id = $1
