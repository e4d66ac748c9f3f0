-- This describes the columns of the table whose id is the blank, in their order.
SELECT coalesce(jsonb_agg(jsonb_build_object(
    'number', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod), 'base', format_type(atttypid, NULL),
    'generated', attgenerated <> '', 'required', attnotnull AND NOT atthasdef AND attidentity = '')
    ORDER BY attnum), '[]')
FROM pg_catalog.pg_attribute WHERE attrelid = %d AND attnum > 0 AND NOT attisdropped
