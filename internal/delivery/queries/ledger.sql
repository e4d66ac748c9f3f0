-- Statements that go by id test settled_at and not state. They mean the same, but state would tempt the planner to
-- scan the index of pending deliveries, whose statistics are at their most wrong just after a run is finalized.

-- name: mailingInsert :one
INSERT INTO nightjar.mailings (run_id, run_ids, job, jobs, kind, date, sender, reply_to, redirect, template, shared)
VALUES (@run_id, @run_ids, @job, @jobs, @kind, @date, @sender, @reply_to, @redirect, (@template::text)::json,
    (@shared::text)::json)
RETURNING id;

-- name: mailingSetExpected :exec
UPDATE nightjar.mailings SET expected = @expected WHERE id = @id;

-- name: mailingGet :one
SELECT kind, job, date, sender, reply_to, redirect, template, shared, created_at FROM nightjar.mailings WHERE id = @id;

-- name: deliveryLoad :many
-- A settled delivery's report may have been pruned, and any report may have been deleted by SQL.
SELECT d.id, d.mailing_id, d.account, d.recipient, d.tries, (d.settled_at IS NOT NULL)::boolean AS settled,
    (r.delivery_id IS NULL)::boolean AS erased,
    coalesce(r.name, '') AS name, coalesce(r.removed, 0) AS removed, coalesce(r.kept, 0) AS kept,
    coalesce(r.expiring, 0) AS expiring, coalesce(r.stranded, 0) AS stranded,
    r.labels, r.expiring_labels, r.stranded_labels, r.sections, r.details, r.extras, r.dated
FROM nightjar.deliveries d LEFT JOIN nightjar.reports r ON r.delivery_id = d.id AND r.delivery_id = ANY(@ids::bigint[])
WHERE d.id = ANY(@ids::bigint[]);

-- name: deliveryLoadBare :many
-- deliveryLoadBare reads none of a delivery's text, for when that text cannot be read.
SELECT mailing_id, (settled_at IS NOT NULL)::boolean AS settled FROM nightjar.deliveries WHERE id = @id;

-- name: recordAndClaim :many
SELECT id::bigint, generation::integer
FROM nightjar.record_and_claim(@worker::bigint, @sent::bigint[], @sent_mailings::uuid[], @receipts::text[],
    @wanted::bigint[], @wanted_mailings::uuid[]) AS t (id, generation);

-- name: deliveryWitness :many
-- deliveryWitness finds an address for which a report from this sender was accepted lately. Operators do not count,
-- because a server that refuses to relay may still take mail for its own domain.
SELECT d.recipient FROM nightjar.deliveries d
WHERE d.state = 'sent' AND d.recipient <> @refused AND d.mailing_id IN (
    SELECT m.id FROM nightjar.mailings m WHERE m.sender = @sender AND m.kind = 'report' AND m.redirect = '')
ORDER BY d.id DESC LIMIT 1;

-- name: deliveryLockClaimed :many
SELECT d.id, d.mailing_id, d.tries, d.attempts, d.resent,
    coalesce(d.failing_since < clock_timestamp() - interval '24 hours' AND NOT EXISTS (
        SELECT FROM nightjar.provider p WHERE p.blocked_at > clock_timestamp() - interval '24 hours'
    ), false)::boolean AS overdue,
    EXISTS (SELECT FROM nightjar.tallies t
            WHERE t.sent > 0 AND t.at > coalesce(d.tried_at, d.ready_at - interval '1 second')) AS others_sent
FROM nightjar.deliveries d WHERE d.id = ANY(@ids::bigint[]) AND d.claimed_by = @worker::bigint
ORDER BY d.id FOR NO KEY UPDATE;

-- name: deliveryUnsent :many
UPDATE nightjar.deliveries d SET state = v.state, claimed_by = NULL, sweeps = 0, swept_at = statement_timestamp(),
    attempts = v.attempts, resent = v.resent, tries = d.tries + (v.class <> '')::integer,
    class = coalesce(nullif(v.class, ''), d.class),
    tried_at = CASE WHEN v.class = '' THEN d.tried_at ELSE statement_timestamp() END,
    failing_since = CASE WHEN v.attempts > d.attempts THEN coalesce(d.failing_since, statement_timestamp())
        WHEN v.class = '' THEN d.failing_since END,
    due_at = CASE WHEN v.class = '' THEN d.due_at ELSE statement_timestamp() + v.delay END,
    settled_at = CASE WHEN v.state <> 'pending' THEN statement_timestamp() END
FROM (SELECT unnest(@ids::bigint[]) AS id, unnest(@states::text[]) AS state, unnest(@classes::text[]) AS class,
    unnest(@attempts::integer[]) AS attempts, unnest(@resent::integer[]) AS resent,
    unnest(@delays::interval[]) AS delay) v
WHERE d.id = v.id
RETURNING d.id, d.mailing_id, d.state, d.due_at;

-- name: historyInsert :exec
INSERT INTO nightjar.attempts (delivery_id, holder, class, reply)
SELECT unnest(@ids::bigint[]), @holder::text, unnest(@classes::text[]), unnest(@replies::text[]);

-- name: deliveryDue :many
SELECT d.id, d.mailing_id, d.due_at FROM nightjar.deliveries d
WHERE d.state = 'pending' AND d.claimed_by IS NULL AND d.due_at <= statement_timestamp()
    AND (d.due_at, d.id) > (@after_due::timestamptz, @after_id::bigint)
    AND (@job::text = '' OR d.mailing_id IN (SELECT m.id FROM nightjar.mailings m WHERE m.jobs @> ARRAY[@job::text]))
ORDER BY d.due_at, d.id LIMIT 1000;

-- name: anyDue :one
-- anyDue reports whether a delivery of the job, or of any job if it is empty, is due within the given time.
SELECT EXISTS (SELECT FROM (
    SELECT 1 FROM nightjar.deliveries d
    WHERE d.state = 'pending' AND d.due_at <= statement_timestamp() + @within::interval
        AND (@job::text = '' OR d.mailing_id IN (SELECT m.id FROM nightjar.mailings m
            WHERE m.jobs @> ARRAY[@job::text]))
    ORDER BY d.due_at LIMIT 1) earliest);

-- name: mailingProgress :many
SELECT id, run_ids, expected, pending, sent FROM nightjar.mailing_counts WHERE run_ids && @runs::bigint[];

-- name: mailingRuns :many
SELECT DISTINCT unnest(run_ids)::bigint FROM nightjar.mailings WHERE id = ANY(@mailings::uuid[]);

-- name: mailingExists :one
SELECT EXISTS (SELECT FROM nightjar.mailings WHERE job = @job AND kind = @kind AND date = @date);
