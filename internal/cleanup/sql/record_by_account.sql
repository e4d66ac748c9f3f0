-- This gives the entries of a result, with one for each of an account's first labels among nightjar_rows. The account's
-- first entry also stands for its rows that have none. The blank is the number of labels.
SELECT array_agg(account), array_agg(label), array_agg(link), array_agg(size) FROM (
    SELECT a.account, l.label, a.links[l.n] AS link,
        CASE l.n WHEN 1 THEN a.size - cardinality(a.labels) + 1 ELSE 1 END AS size, a.part
    FROM (
        SELECT account COLLATE "C" AS account, count(*) AS size, row_number() OVER () / 10000 AS part,
            coalesce((array_agg(label) FILTER (WHERE label IS NOT NULL))[:%[1]d], '{NULL}') AS labels,
            (array_agg(link) FILTER (WHERE label IS NOT NULL AND link IS NOT NULL))[:%[1]d] AS links
        FROM nightjar_rows GROUP BY 1) a, unnest(a.labels) WITH ORDINALITY l (label, n)) entries
GROUP BY part
