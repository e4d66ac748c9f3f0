-- This gives enqueue.sql a row for each of the addresses $1, with $2 rows removed and $3 kept.
SELECT '', address, '', now(), $2::bigint, $3::bigint, 0, NULL::text[], NULL::text[], 0, NULL::text[], NULL::json,
    NULL::json, NULL::json
FROM unnest($1::text[]) AS address
