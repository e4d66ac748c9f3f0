-- This makes a delivery and its report of each row of a query, and returns their ids in groups for the outbox. Its
-- blanks are the query, the number of the parameter with the mailing's id, and the size of a group.
WITH new AS MATERIALIZED (
    SELECT nextval('nightjar.deliveries_id_seq') AS id, greatest(wanted_at, statement_timestamp()) AS due_at, *
    FROM (%s) AS given (account, recipient, name, wanted_at, removed, kept, expiring, labels, expiring_labels,
        stranded, stranded_labels, sections, details, extras)
), deliveries AS (
    INSERT INTO nightjar.deliveries (id, mailing_id, account, recipient, ready_at, due_at)
    SELECT id, $%d, account, recipient, due_at, due_at FROM new
), reports AS (
    INSERT INTO nightjar.reports (delivery_id, name, removed, kept, expiring, labels, expiring_labels,
        stranded, stranded_labels, sections, details, extras, dated)
    SELECT id, name, coalesce(removed, 0), coalesce(kept, 0), coalesce(expiring, 0), labels, expiring_labels,
        coalesce(stranded, 0), stranded_labels, sections, details, extras, due_at
    FROM new
)
SELECT due_at, array_agg(id) FROM new GROUP BY due_at, id / %d ORDER BY min(id)
