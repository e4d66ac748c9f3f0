-- This gives a text that changes with anything that a description of the table named $1 rests on. $2 has the members of
-- all the tables that lose rows with it.
SELECT concat_ws(' ', to_regclass($1)::oid,
    ARRAY(SELECT oid FROM pg_constraint WHERE contype = 'f' AND confrelid = ANY($2::oid[]) ORDER BY 1),
    ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY($2::oid[]) ORDER BY 1),
    ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid ORDER BY 1))
