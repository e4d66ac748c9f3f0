-- +goose Up

-- Package postgres. A lease names the one process that does something: a run, the sweep, the alerts.
CREATE TABLE nightjar.leases (
    name       text PRIMARY KEY,
    token      uuid NOT NULL,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Package run.
CREATE TABLE nightjar.jobs (
    name          text PRIMARY KEY,
    first_seen_at timestamptz NOT NULL DEFAULT now(),
    paused        boolean NOT NULL DEFAULT false
);

CREATE TABLE nightjar.runs (
    -- The manifest, which never changes.
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key            text NOT NULL UNIQUE,
    kind           text NOT NULL CHECK (kind IN ('cleanup', 'reconcile')),
    job            text NOT NULL,
    date           date NOT NULL,
    account        text NOT NULL,
    window_start   timestamptz NOT NULL,
    window_end     timestamptz NOT NULL,
    schema_version integer NOT NULL,
    scheduled_at   timestamptz NOT NULL,
    opened_at      timestamptz NOT NULL DEFAULT now(),
    -- What became of it.
    state          text NOT NULL CHECK (state IN ('open', 'held', 'delivering', 'finished', 'skipped', 'cancelled')),
    hold           text NOT NULL DEFAULT '',
    rule           text NOT NULL,
    superseded     text[] NOT NULL DEFAULT '{}',
    cancelling     boolean NOT NULL DEFAULT false,
    quiet          boolean NOT NULL DEFAULT false,
    counts         jsonb NOT NULL DEFAULT '{}',
    started_at     timestamptz,
    finalized_at   timestamptz,
    finished_at    timestamptz,
    pruned         smallint NOT NULL DEFAULT 0,
    CHECK (window_start < window_end),
    CHECK ((state = 'held') = (hold <> ''))
);
CREATE INDEX runs_by_date ON nightjar.runs (job, date);
CREATE INDEX runs_by_account ON nightjar.runs (job, account, window_end);
CREATE INDEX runs_unfinished ON nightjar.runs (job) WHERE finished_at IS NULL;

CREATE TABLE nightjar.pages (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id     bigint NOT NULL REFERENCES nightjar.runs,
    kind       text NOT NULL,
    stage      smallint NOT NULL,
    state      text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'leased', 'done', 'failed', 'cancelled')),
    -- When a pending page may be taken, or a leased page's lease ends.
    due_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    attempts   integer NOT NULL DEFAULT 0,
    token      uuid,
    holder     text NOT NULL DEFAULT '',
    started_at timestamptz,
    ended_at   timestamptz,
    note       text NOT NULL DEFAULT '',
    receipt    text NOT NULL DEFAULT '',
    counts     jsonb NOT NULL DEFAULT '{}',
    -- The tries that did not end the page.
    history    jsonb NOT NULL DEFAULT '[]',
    input      bytea NOT NULL,
    CHECK ((state = 'leased') = (token IS NOT NULL))
);
ALTER TABLE nightjar.pages ALTER input SET STORAGE EXTERNAL;
CREATE INDEX pages_by_run ON nightjar.pages (run_id);
CREATE INDEX pages_unfinished ON nightjar.pages (run_id, stage, due_at) WHERE state IN ('pending', 'leased', 'failed');

-- Package cleanup. Rows are kept as parallel arrays, a page at a time, which costs far less than a row each.
CREATE TABLE nightjar.recipients (
    run_id    bigint NOT NULL,
    plan_id   bigint NOT NULL,
    accounts  text[] NOT NULL,
    addresses text[] NOT NULL,
    names     text[] NOT NULL,
    send_at   timestamptz[]
);
CREATE INDEX recipients_by_run ON nightjar.recipients (run_id);

CREATE TABLE nightjar.page_results (
    id       bigint GENERATED ALWAYS AS IDENTITY,
    run_id   bigint NOT NULL,
    -- Pages commit in any order. Reports list labels by this, and then by id.
    page_id  bigint NOT NULL DEFAULT 0,
    outcome  text NOT NULL CHECK (outcome IN ('removed', 'kept', 'expiring')),
    -- A fingerprint of the expression that the accounts came from.
    keyed_by text NOT NULL DEFAULT '',
    accounts text[] NOT NULL,
    labels   text[] NOT NULL
);
ALTER TABLE nightjar.page_results ALTER accounts SET STORAGE EXTERNAL, ALTER labels SET STORAGE EXTERNAL;
ALTER TABLE nightjar.recipients ALTER accounts SET STORAGE EXTERNAL, ALTER addresses SET STORAGE EXTERNAL;
CREATE INDEX page_results_by_run ON nightjar.page_results (run_id, page_id, id);

-- Package reconcile. Amounts are whole ten-thousandths of the currency's major unit.
CREATE TABLE nightjar.records (
    run_id     bigint NOT NULL,
    job        text NOT NULL,
    account    text NOT NULL,
    side       text NOT NULL CHECK (side IN ('provider', 'internal')),
    first_at   timestamptz NOT NULL,
    last_at    timestamptz NOT NULL,
    ids        text[] NOT NULL,
    -- "kind currency reference", or empty for a record that is only totalled.
    keys       text[] NOT NULL,
    amounts    bigint[] NOT NULL,
    times      timestamptz[] NOT NULL,
    -- "currency kind" in the provider's balance, with what moved there.
    lines      text[] NOT NULL,
    gross      bigint[] NOT NULL,
    fees       bigint[] NOT NULL
);
CREATE INDEX records_by_run ON nightjar.records (run_id);
CREATE INDEX records_by_time ON nightjar.records (job, account, last_at);

-- The default compression would take longer than the matching does. Not every server is built with lz4.
-- +goose StatementBegin
DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['ids', 'keys', 'amounts', 'times', 'lines', 'gross', 'fees'] LOOP
        BEGIN
            EXECUTE format('ALTER TABLE nightjar.records ALTER %I SET COMPRESSION lz4', name);
        EXCEPTION WHEN feature_not_supported THEN
            EXECUTE format('ALTER TABLE nightjar.records ALTER %I SET STORAGE EXTERNAL', name);
        END;
    END LOOP;
END $$;
-- +goose StatementEnd

CREATE TABLE nightjar.totals (
    run_id   bigint NOT NULL,
    currency text NOT NULL,
    kind     text NOT NULL,
    records  bigint NOT NULL,
    gross    numeric NOT NULL,
    fees     numeric NOT NULL,
    PRIMARY KEY (run_id, currency, kind)
);

-- One row per record that has no exact partner. It is a difference once it has a type and listed_at has passed.
CREATE TABLE nightjar.differences (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id      bigint NOT NULL,
    job         text NOT NULL,
    account     text NOT NULL,
    side        text NOT NULL CHECK (side IN ('provider', 'internal', 'worker')),
    kind        text NOT NULL,
    reference   text NOT NULL,
    currency    text NOT NULL,
    amount      bigint NOT NULL,
    occurred_at timestamptz NOT NULL,
    repeated    boolean NOT NULL,
    grace_ends  timestamptz NOT NULL,
    -- The other side's record with the same reference. Only the provider's row of such a pair has a type.
    partner_id  bigint,
    type        text CHECK (type IN ('missing_internal', 'missing_provider', 'amount', 'currency', 'duplicate')),
    listed_at   timestamptz,
    -- When its exact partner came after all.
    cleared_at  timestamptz,
    resolved_at timestamptz,
    resolved_by text NOT NULL DEFAULT '',
    resolution  text NOT NULL DEFAULT ''
);
CREATE INDEX differences_by_account ON nightjar.differences (job, account) WHERE cleared_at IS NULL;

CREATE VIEW nightjar.open_differences AS
SELECT * FROM nightjar.differences WHERE cleared_at IS NULL AND resolved_at IS NULL AND type IS NOT NULL AND listed_at <= now();

-- Package delivery. A mailing freezes what its deliveries share.
CREATE TABLE nightjar.mailings (
    id         uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    run_id     bigint NOT NULL REFERENCES nightjar.runs,
    kind       text NOT NULL CHECK (kind IN ('report', 'summary', 'digest')),
    job        text NOT NULL,
    date       date NOT NULL,
    sender     text NOT NULL,
    redirect   text NOT NULL,
    template   jsonb NOT NULL,
    shared     jsonb NOT NULL,
    expected   bigint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (job, date, kind)
);
CREATE INDEX mailings_by_run ON nightjar.mailings (run_id);

-- No foreign keys here: their check would run once per report. A claim changes no indexed column, and pages are
-- left half empty, so claiming a whole page at once touches no index.
CREATE TABLE nightjar.deliveries (
    id          bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    mailing_id  uuid NOT NULL,
    ready_at    timestamptz NOT NULL,
    due_at      timestamptz NOT NULL,
    claimed_by  bigint,
    tried_at    timestamptz,
    settled_at  timestamptz,
    swept_at    timestamptz,
    tries       integer NOT NULL DEFAULT 0,
    attempts    integer NOT NULL DEFAULT 0,
    resent      integer NOT NULL DEFAULT 0,
    sweeps      integer NOT NULL DEFAULT 0,
    generation  integer NOT NULL DEFAULT 0,
    state       text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'sent', 'failed', 'uncertain', 'cancelled')),
    class       text NOT NULL DEFAULT '',
    account     text COLLATE "C" NOT NULL,
    recipient   text COLLATE "C" NOT NULL,
    receipt     text NOT NULL DEFAULT '',
    CHECK ((state = 'pending') = (settled_at IS NULL)),
    UNIQUE (mailing_id, account, recipient)
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX deliveries_pending ON nightjar.deliveries (due_at, id) WHERE state = 'pending';
CREATE INDEX deliveries_troubled ON nightjar.deliveries (mailing_id) WHERE state IN ('failed', 'uncertain');

-- What a delivery says beyond its mailing's shared data.
CREATE TABLE nightjar.reports (
    delivery_id     bigint PRIMARY KEY,
    removed         bigint NOT NULL,
    kept            bigint NOT NULL,
    expiring        bigint NOT NULL,
    name            text NOT NULL,
    labels          text[],
    expiring_labels text[]
);

-- Every try but the latest that was sent, which the delivery itself describes, and what operators did.
CREATE TABLE nightjar.attempts (
    delivery_id bigint NOT NULL,
    at          timestamptz NOT NULL DEFAULT clock_timestamp(),
    holder      text NOT NULL,
    class       text NOT NULL,
    reply       text NOT NULL
);
CREATE INDEX attempts_by_delivery ON nightjar.attempts (delivery_id);

-- A worker's claims all live and die with its row here, so renewing them is one write.
CREATE TABLE nightjar.workers (
    id         bigint PRIMARY KEY,
    holder     text NOT NULL,
    expires_at timestamptz NOT NULL
);

-- A worker's turn: it records some deliveries as sent, whoever holds their claim by now, and claims others. The lock on
-- the worker's row keeps the sweep from retiring it meanwhile. It may claim its own claims again, for when the reply was
-- lost. This is a function so that its plan is kept, also behind PgBouncer; the settings make that plan go by the primary
-- keys even if it is made while the tables are empty.
-- +goose StatementBegin
CREATE FUNCTION nightjar.turn(worker bigint, sent bigint[], receipts text[], ids bigint[])
RETURNS TABLE (id bigint, generation integer)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY WITH recorded AS (
        UPDATE nightjar.deliveries s SET state = 'sent', class = 'sent', claimed_by = NULL, tries = s.tries + 1,
            settled_at = statement_timestamp(), receipt = receipts[array_position(sent, s.id)]
        WHERE s.id = ANY(sent) AND s.state <> 'sent'
    )
    UPDATE nightjar.deliveries d SET claimed_by = worker
    WHERE d.id = ANY(ids) AND d.settled_at IS NULL AND d.due_at <= statement_timestamp()
        AND (d.claimed_by IS NULL OR d.claimed_by = worker)
        AND EXISTS (SELECT FROM nightjar.workers w WHERE w.id = worker FOR KEY SHARE)
    RETURNING d.id, d.generation;
END $$;
-- +goose StatementEnd

-- How each mailing's counts changed, second by second. Counts, rates and burn-downs are sums of these, so none of
-- them reads the deliveries. Each backend has its own rows, so workers never wait for each other here.
CREATE TABLE nightjar.tallies (
    mailing_id uuid NOT NULL,
    at         timestamptz NOT NULL,
    backend    integer NOT NULL,
    sent       bigint NOT NULL,
    failed     bigint NOT NULL,
    uncertain  bigint NOT NULL,
    cancelled  bigint NOT NULL,
    resent     bigint NOT NULL,
    PRIMARY KEY (mailing_id, at, backend)
);
CREATE INDEX tallies_by_time ON nightjar.tallies (at);

-- +goose StatementBegin
CREATE FUNCTION nightjar.tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO nightjar.tallies AS t
    SELECT * FROM (
        SELECT mailing_id, date_trunc('second', clock_timestamp()), pg_backend_pid(),
            coalesce(sum(sign) FILTER (WHERE state = 'sent'), 0) AS sent,
            coalesce(sum(sign) FILTER (WHERE state = 'failed'), 0) AS failed,
            coalesce(sum(sign) FILTER (WHERE state = 'uncertain'), 0) AS uncertain,
            coalesce(sum(sign) FILTER (WHERE state = 'cancelled'), 0) AS cancelled,
            sum(sign * resent) AS resent
        FROM (SELECT mailing_id, state, resent, 1 AS sign FROM new_rows WHERE state <> 'pending' OR resent > 0
              UNION ALL
              SELECT mailing_id, state, resent, -1 FROM old_rows WHERE state <> 'pending' OR resent > 0) AS changed
        GROUP BY mailing_id) AS change
    WHERE (sent, failed, uncertain, cancelled, resent) <> (0, 0, 0, 0, 0)
    ON CONFLICT (mailing_id, at, backend) DO UPDATE SET
        sent = t.sent + excluded.sent, failed = t.failed + excluded.failed,
        uncertain = t.uncertain + excluded.uncertain, cancelled = t.cancelled + excluded.cancelled,
        resent = t.resent + excluded.resent;
    RETURN NULL;
END $$;
-- +goose StatementEnd
CREATE TRIGGER tally AFTER UPDATE ON nightjar.deliveries
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION nightjar.tally();

CREATE VIEW nightjar.mailing_counts AS
SELECT m.id, m.run_id, m.job, m.expected,
    (m.expected - t.sent - t.failed - t.uncertain - t.cancelled)::bigint AS pending,
    t.sent, t.failed, t.uncertain, t.cancelled, t.resent
FROM nightjar.mailings m, LATERAL (
    SELECT coalesce(sum(sent), 0)::bigint AS sent, coalesce(sum(failed), 0)::bigint AS failed,
        coalesce(sum(uncertain), 0)::bigint AS uncertain, coalesce(sum(cancelled), 0)::bigint AS cancelled,
        coalesce(sum(resent), 0)::bigint AS resent
    FROM nightjar.tallies WHERE mailing_id = m.id) t;

-- What the fleet shares about its mail provider. Losing it in a crash costs nothing.
CREATE UNLOGGED TABLE nightjar.provider (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    next_slot  timestamptz NOT NULL DEFAULT clock_timestamp(),
    blocked_at timestamptz,
    blocked_by text NOT NULL DEFAULT ''
);

-- Package outbox. One row stands for up to a window of broker messages, one per delivery.
CREATE TABLE nightjar.outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    mailing_id   uuid NOT NULL,
    deliveries   bigint[] NOT NULL,
    due_at       timestamptz NOT NULL,
    leased_until timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE INDEX outbox_by_due ON nightjar.outbox (due_at, id);

-- Package monitor. A row says that a channel has been told that an alert fires.
CREATE TABLE nightjar.notices (
    channel     text NOT NULL,
    name        text NOT NULL,
    subject     text NOT NULL,
    summary     text NOT NULL,
    notified_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (channel, name, subject)
);
