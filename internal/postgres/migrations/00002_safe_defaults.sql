-- +goose Up

-- A publication FOR ALL TABLES forbids updates and deletes in any table that has no replica identity.
ALTER TABLE nightjar.recipients ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;
ALTER TABLE nightjar.records ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;
ALTER TABLE nightjar.attempts ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;
ALTER TABLE nightjar.page_results ADD PRIMARY KEY (id);

-- The kinds of job are listed in the program alone, so that a new one needs no migration.
ALTER TABLE nightjar.runs DROP CONSTRAINT runs_kind_check;

-- The error that ended the job's last launch, if one did.
ALTER TABLE nightjar.jobs ADD error text NOT NULL DEFAULT '', ADD failed_at timestamptz;

-- A run keeps the wording of its reports, so that it can be ended after its job has left the config. Text from the
-- config is stored as json with ASCII escapes, which fits a database of any encoding. Jsonb would convert the escapes.
ALTER TABLE nightjar.runs ADD wording json NOT NULL DEFAULT '{}', ADD resumed_at timestamptz;
ALTER TABLE nightjar.mailings ALTER template TYPE json, ALTER shared TYPE json;

-- A pinned page has begun something outside the database, so a cancel lets it finish.
ALTER TABLE nightjar.pages ADD pinned boolean NOT NULL DEFAULT false;

-- A row is stranded if its teardown was called and the row then stayed.
ALTER TABLE nightjar.page_results DROP CONSTRAINT page_results_outcome_check,
    ADD CHECK (outcome IN ('removed', 'kept', 'expiring', 'stranded'));
ALTER TABLE nightjar.reports ADD stranded bigint NOT NULL DEFAULT 0, ADD stranded_labels text[];

-- When the delivery's current series of refusals began, counting only those that were its own fault.
ALTER TABLE nightjar.deliveries ADD failing_since timestamptz;

-- The fleet remembers its last send, which means the same under any rate.
DELETE FROM nightjar.provider;
ALTER TABLE nightjar.provider RENAME next_slot TO last_slot;
ALTER TABLE nightjar.provider ALTER last_slot SET DEFAULT '-infinity', ADD queue_refused_at timestamptz;

-- A channel hears of an alert again when its size has grown a lot. The level counts those times.
ALTER TABLE nightjar.notices ADD size bigint NOT NULL DEFAULT 1, ADD level integer NOT NULL DEFAULT 0,
    ADD raised_at timestamptz NOT NULL DEFAULT now();

-- This records some deliveries as sent, whoever holds their claim by now, and claims others. Each id comes with its
-- mailing, because after a failover the id may have been given out again. The lock on the worker's row keeps the
-- sweep from retiring it meanwhile. A worker may claim its own claims again, for when the reply was lost.
--
-- It is a function so that its plan is kept, also behind PgBouncer. The settings make that plan go by the primary
-- keys even if it is made while the tables are empty.
DROP FUNCTION nightjar.turn;
-- +goose StatementBegin
CREATE FUNCTION nightjar.record_and_claim(
    worker bigint, sent bigint[], sent_mailings uuid[], receipts text[], wanted bigint[], wanted_mailings uuid[])
RETURNS TABLE (id bigint, generation integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY WITH recorded AS (
        UPDATE nightjar.deliveries s SET state = 'sent', class = 'sent', claimed_by = NULL, tries = s.tries + 1,
            settled_at = statement_timestamp(), receipt = receipts[array_position(sent, s.id)]
        WHERE s.id = ANY(sent) AND s.state <> 'sent' AND s.mailing_id = sent_mailings[array_position(sent, s.id)]
    )
    UPDATE nightjar.deliveries d SET claimed_by = worker
    WHERE d.id = ANY(wanted) AND d.mailing_id = wanted_mailings[array_position(wanted, d.id)]
        AND d.settled_at IS NULL AND d.due_at <= statement_timestamp()
        AND (d.claimed_by IS NULL OR d.claimed_by = worker)
        AND EXISTS (SELECT FROM nightjar.workers w WHERE w.id = worker FOR KEY SHARE)
    RETURNING d.id, d.generation;
END $$;
-- +goose StatementEnd

-- Someone may delete deliveries by SQL, as for an erasure request. What they said goes with them, and a pending one
-- counts as cancelled, so that its run can finish. That person's role needs no grant on the other tables.
-- +goose StatementBegin
CREATE FUNCTION nightjar.forget_deliveries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE ids bigint[] := ARRAY(SELECT id FROM old_rows);
BEGIN
    DELETE FROM nightjar.reports WHERE delivery_id = ANY(ids);
    DELETE FROM nightjar.attempts WHERE delivery_id = ANY(ids);
    INSERT INTO nightjar.tallies AS t
    SELECT mailing_id, date_trunc('second', clock_timestamp()), pg_backend_pid(), 0, 0, 0, count(*), 0
    FROM old_rows WHERE state = 'pending' GROUP BY mailing_id
    ON CONFLICT (mailing_id, at, backend) DO UPDATE SET cancelled = t.cancelled + excluded.cancelled;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER forget AFTER DELETE ON nightjar.deliveries
    REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION nightjar.forget_deliveries();

-- Those that were deleted before there was a trigger count as cancelled too.
INSERT INTO nightjar.tallies
SELECT c.id, clock_timestamp(), pg_backend_pid(), 0, 0, 0, c.pending - stored.pending, 0
FROM nightjar.mailing_counts c, LATERAL (
    SELECT count(*) AS pending FROM nightjar.deliveries d WHERE d.mailing_id = c.id AND d.state = 'pending') stored
WHERE c.pending > 0 AND c.pending > stored.pending;

-- A transaction that writes to one of these tables waits for the disk, even where synchronous_commit is off. A
-- trigger reaches single statements too, and leaves nothing behind on a connection that PgBouncer passes on.
-- +goose StatementBegin
CREATE FUNCTION nightjar.commit_durably() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'on', true);
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
DO $$
DECLARE name regclass;
BEGIN
    FOR name IN SELECT oid FROM pg_class
        WHERE relnamespace = 'nightjar'::regnamespace AND relkind = 'r' AND relpersistence = 'p'
    LOOP
        EXECUTE format('CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON %s FOR EACH STATEMENT '
            'WHEN (current_setting(''synchronous_commit'') = ''off'') EXECUTE FUNCTION nightjar.commit_durably()',
                name);
    END LOOP;
END $$;
-- +goose StatementEnd
