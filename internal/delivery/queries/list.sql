-- name: mailingsWith :many
-- mailingsWith counts each mailing's deliveries in some states. It leaves out the mailings that have been pruned.
SELECT m.id, (c.pending * ('pending' = ANY(@states::text[]))::integer
    + c.sent * ('sent' = ANY(@states::text[]))::integer + c.failed * ('failed' = ANY(@states::text[]))::integer
    + c.uncertain * ('uncertain' = ANY(@states::text[]))::integer
    + c.cancelled * ('cancelled' = ANY(@states::text[]))::integer)::bigint AS deliveries
FROM nightjar.mailings m JOIN nightjar.mailing_counts c ON c.id = m.id
WHERE (@job::text = '' OR m.jobs @> ARRAY[@job::text]) AND (@date::text = '' OR m.date::text = @date::text)
    AND (SELECT true FROM nightjar.deliveries d WHERE d.mailing_id = m.id ORDER BY d.account LIMIT 1)
ORDER BY m.created_at DESC;

-- name: deliveryIDsOfMailing :many
SELECT id FROM nightjar.deliveries WHERE mailing_id = @mailing AND state = ANY(@states::text[])
ORDER BY account, recipient OFFSET @skip::bigint LIMIT @most::bigint;

-- name: deliveryIDsFor :many
-- deliveryIDsFor finds an account by looking into each mailing's part of the index, and an address in any case.
SELECT own.id FROM nightjar.mailings m, LATERAL (
    SELECT a.id FROM nightjar.deliveries a WHERE a.mailing_id = m.id AND a.account = @account::text OFFSET 0) own
UNION
SELECT s.id FROM nightjar.deliveries s
WHERE s.state <> 'pending' AND lower(s.recipient) = lower((@address::text) COLLATE "C")
UNION
SELECT p.id FROM nightjar.deliveries p
WHERE p.state = 'pending' AND lower(p.recipient) = lower((@address::text) COLLATE "C") AND @address::text <> ''
ORDER BY 1 DESC;
