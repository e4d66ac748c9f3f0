-- This gives the rows of the part $1, or just those of the account $2. Their text stays in the server's encoding.
SELECT n, coalesce(family, n::integer), coalesce(account, ''),
    convert_to(old, getdatabaseencoding()), convert_to(new, getdatabaseencoding())
FROM (SELECT generate_series(1, size) AS n, unnest(families) AS family, unnest(accounts) AS account,
        unnest(old_rows) AS old, unnest(new_rows) AS new
    FROM nightjar.copies WHERE id = $1) e
WHERE $2::text IS NULL OR account = $2
