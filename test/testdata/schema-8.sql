-- pg_dump --inserts of schema version 8, in the middle of a night. Never edit it.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA nightjar;
CREATE FUNCTION nightjar.commit_durably() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'on', true);
    RETURN NULL;
END $$;
CREATE FUNCTION nightjar.forget_deliveries() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION nightjar.record_and_claim(worker bigint, sent bigint[], sent_mailings uuid[], receipts text[], wanted bigint[], wanted_mailings uuid[]) RETURNS TABLE(id bigint, generation integer)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION nightjar.tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE nightjar.attempts (
    delivery_id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    holder text NOT NULL,
    class text NOT NULL,
    reply text NOT NULL,
    id bigint NOT NULL
);
ALTER TABLE nightjar.attempts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.attempts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.chunks (
    first_at timestamp with time zone CONSTRAINT records_first_at_not_null NOT NULL,
    last_at timestamp with time zone CONSTRAINT records_last_at_not_null NOT NULL,
    ids text[] CONSTRAINT records_ids_not_null NOT NULL,
    keys text[] CONSTRAINT records_keys_not_null NOT NULL,
    amounts bigint[] CONSTRAINT records_amounts_not_null NOT NULL,
    times timestamp with time zone[] CONSTRAINT records_times_not_null NOT NULL,
    lines text[] CONSTRAINT records_lines_not_null NOT NULL,
    gross bigint[] CONSTRAINT records_gross_not_null NOT NULL,
    fees bigint[] CONSTRAINT records_fees_not_null NOT NULL,
    id bigint CONSTRAINT records_id_not_null NOT NULL,
    source_id bigint NOT NULL,
    hashes integer[],
    hidden boolean[]
);
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN ids SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN keys SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN amounts SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN times SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN lines SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN gross SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN fees SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.chunks ALTER COLUMN hashes SET STORAGE EXTERNAL;
CREATE TABLE nightjar.copies (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    page_id bigint NOT NULL,
    job text NOT NULL,
    date date NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    change text NOT NULL,
    table_name text NOT NULL,
    table_id bigint NOT NULL,
    columns jsonb NOT NULL,
    link text[] DEFAULT '{}'::text[] NOT NULL,
    size bigint NOT NULL,
    families integer[],
    accounts text[],
    old_rows text[] NOT NULL,
    new_rows text[],
    CONSTRAINT copies_change_check CHECK ((change = ANY (ARRAY['deleted'::text, 'set'::text, 'unlinked'::text])))
);
ALTER TABLE ONLY nightjar.copies ALTER COLUMN families SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.copies ALTER COLUMN accounts SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.copies ALTER COLUMN old_rows SET COMPRESSION lz4;
ALTER TABLE ONLY nightjar.copies ALTER COLUMN new_rows SET COMPRESSION lz4;
ALTER TABLE nightjar.copies ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.copies_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.decisions (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    job text NOT NULL,
    date date,
    run_key text NOT NULL,
    action text NOT NULL,
    who text NOT NULL,
    why text NOT NULL,
    size bigint DEFAULT 0 NOT NULL
);
ALTER TABLE nightjar.decisions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.decisions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.deliveries (
    id bigint NOT NULL,
    mailing_id uuid NOT NULL,
    ready_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone NOT NULL,
    claimed_by bigint,
    tried_at timestamp with time zone,
    settled_at timestamp with time zone,
    swept_at timestamp with time zone,
    tries integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    resent integer DEFAULT 0 NOT NULL,
    sweeps integer DEFAULT 0 NOT NULL,
    generation integer DEFAULT 0 NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    class text DEFAULT ''::text NOT NULL,
    account text NOT NULL COLLATE pg_catalog."C",
    recipient text NOT NULL COLLATE pg_catalog."C",
    receipt text DEFAULT ''::text NOT NULL,
    failing_since timestamp with time zone,
    CONSTRAINT deliveries_check CHECK (((state = 'pending'::text) = (settled_at IS NULL))),
    CONSTRAINT deliveries_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'sent'::text, 'failed'::text, 'uncertain'::text, 'cancelled'::text])))
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE nightjar.deliveries ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME nightjar.deliveries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.unmatched (
    id bigint CONSTRAINT differences_id_not_null NOT NULL,
    run_id bigint CONSTRAINT differences_run_id_not_null NOT NULL,
    job text CONSTRAINT differences_job_not_null NOT NULL,
    account text CONSTRAINT differences_account_not_null NOT NULL,
    side text CONSTRAINT differences_side_not_null NOT NULL,
    kind text CONSTRAINT differences_kind_not_null NOT NULL,
    reference text CONSTRAINT differences_reference_not_null NOT NULL,
    currency text CONSTRAINT differences_currency_not_null NOT NULL,
    amount bigint CONSTRAINT differences_amount_not_null NOT NULL,
    occurred_at timestamp with time zone CONSTRAINT differences_occurred_at_not_null NOT NULL,
    grace_ends timestamp with time zone CONSTRAINT differences_grace_ends_not_null NOT NULL,
    partner_id bigint,
    type text,
    listed_at timestamp with time zone,
    cleared_at timestamp with time zone,
    resolved_at timestamp with time zone,
    resolved_by text DEFAULT ''::text CONSTRAINT differences_resolved_by_not_null NOT NULL,
    resolution text DEFAULT ''::text CONSTRAINT differences_resolution_not_null NOT NULL,
    withdrawn boolean DEFAULT false CONSTRAINT differences_withdrawn_not_null NOT NULL,
    source_id bigint,
    date date NOT NULL,
    hash integer DEFAULT 0 NOT NULL,
    "position" integer DEFAULT 0 NOT NULL,
    provider_sum bigint DEFAULT 0 NOT NULL,
    internal_sum bigint DEFAULT 0 NOT NULL,
    internal_currency text DEFAULT ''::text NOT NULL,
    CONSTRAINT differences_side_check CHECK ((side = ANY (ARRAY['provider'::text, 'internal'::text, 'worker'::text]))),
    CONSTRAINT differences_type_check CHECK ((type = ANY (ARRAY['missing_internal'::text, 'missing_provider'::text, 'amount'::text, 'currency'::text, 'duplicate'::text])))
);
CREATE VIEW nightjar.differences AS
 SELECT id,
    run_id,
    job,
    account,
    date,
    side,
    kind,
    reference,
    currency,
    (trim_scale(((amount)::numeric * 0.0001)) + 0.00) AS amount,
    occurred_at,
    type,
    partner_id,
    grace_ends,
    listed_at,
    cleared_at,
    resolved_at,
    resolved_by,
    resolution
   FROM nightjar.unmatched;
ALTER TABLE nightjar.unmatched ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.differences_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.jobs (
    name text NOT NULL,
    first_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    error text DEFAULT ''::text NOT NULL,
    failed_at timestamp with time zone
);
CREATE TABLE nightjar.leases (
    name text NOT NULL,
    token uuid NOT NULL,
    holder text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE nightjar.mailings (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    run_id bigint NOT NULL,
    kind text NOT NULL,
    job text NOT NULL,
    date date NOT NULL,
    sender text NOT NULL,
    redirect text NOT NULL,
    template json NOT NULL,
    shared json NOT NULL,
    expected bigint DEFAULT 0 NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    jobs text[] NOT NULL,
    run_ids bigint[] NOT NULL,
    reply_to text DEFAULT ''::text NOT NULL,
    CONSTRAINT mailings_kind_check CHECK ((kind = ANY (ARRAY['report'::text, 'summary'::text, 'digest'::text])))
);
CREATE TABLE nightjar.tallies (
    mailing_id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    backend integer NOT NULL,
    sent bigint NOT NULL,
    failed bigint NOT NULL,
    uncertain bigint NOT NULL,
    cancelled bigint NOT NULL,
    resent bigint NOT NULL
);
CREATE VIEW nightjar.mailing_counts AS
 SELECT m.id,
    m.run_id,
    m.job,
    m.expected,
    ((((m.expected - t.sent) - t.failed) - t.uncertain) - t.cancelled) AS pending,
    t.sent,
    t.failed,
    t.uncertain,
    t.cancelled,
    t.resent,
    m.run_ids,
    m.created_at
   FROM nightjar.mailings m,
    LATERAL ( SELECT (COALESCE(sum(tallies.sent), (0)::numeric))::bigint AS sent,
            (COALESCE(sum(tallies.failed), (0)::numeric))::bigint AS failed,
            (COALESCE(sum(tallies.uncertain), (0)::numeric))::bigint AS uncertain,
            (COALESCE(sum(tallies.cancelled), (0)::numeric))::bigint AS cancelled,
            (COALESCE(sum(tallies.resent), (0)::numeric))::bigint AS resent
           FROM nightjar.tallies
          WHERE (tallies.mailing_id = m.id)) t;
CREATE TABLE nightjar.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE nightjar.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME nightjar.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.notices (
    channel text NOT NULL,
    name text NOT NULL,
    subject text NOT NULL,
    summary text NOT NULL,
    notified_at timestamp with time zone DEFAULT now() NOT NULL,
    size bigint DEFAULT 1 NOT NULL,
    level integer DEFAULT 0 NOT NULL,
    raised_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE VIEW nightjar.open_differences AS
 SELECT id,
    run_id,
    job,
    account,
    date,
    side,
    kind,
    reference,
    currency,
    amount,
    occurred_at,
    type,
    partner_id,
    grace_ends,
    listed_at,
    cleared_at,
    resolved_at,
    resolved_by,
    resolution
   FROM nightjar.differences
  WHERE ((cleared_at IS NULL) AND (resolved_at IS NULL) AND (type IS NOT NULL) AND (listed_at <= now()));
CREATE TABLE nightjar.outbox (
    id bigint NOT NULL,
    mailing_id uuid NOT NULL,
    deliveries bigint[] NOT NULL,
    due_at timestamp with time zone NOT NULL,
    leased_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL
);
ALTER TABLE nightjar.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.page_results (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    page_id bigint DEFAULT 0 NOT NULL,
    outcome text NOT NULL,
    keyed_by text DEFAULT ''::text NOT NULL,
    accounts text[] NOT NULL,
    labels text[] NOT NULL,
    sizes bigint[],
    links text[],
    goes_on date,
    CONSTRAINT page_results_outcome_check CHECK ((outcome = ANY (ARRAY['removed'::text, 'kept'::text, 'expiring'::text, 'stranded'::text])))
);
ALTER TABLE ONLY nightjar.page_results ALTER COLUMN accounts SET STORAGE EXTERNAL;
ALTER TABLE ONLY nightjar.page_results ALTER COLUMN labels SET STORAGE EXTERNAL;
ALTER TABLE nightjar.page_results ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.page_results_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.pages (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    kind text NOT NULL,
    stage smallint NOT NULL,
    state text DEFAULT 'pending'::text NOT NULL,
    due_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    token uuid,
    holder text DEFAULT ''::text NOT NULL,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    note text DEFAULT ''::text NOT NULL,
    receipt text DEFAULT ''::text NOT NULL,
    counts jsonb DEFAULT '{}'::jsonb NOT NULL,
    history jsonb DEFAULT '[]'::jsonb NOT NULL,
    input bytea NOT NULL,
    pinned boolean DEFAULT false NOT NULL,
    CONSTRAINT pages_check CHECK (((state = 'leased'::text) = (token IS NOT NULL))),
    CONSTRAINT pages_state_check CHECK ((state = ANY (ARRAY['pending'::text, 'leased'::text, 'done'::text, 'failed'::text, 'cancelled'::text])))
);
ALTER TABLE ONLY nightjar.pages ALTER COLUMN input SET STORAGE EXTERNAL;
ALTER TABLE nightjar.pages ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.pages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE UNLOGGED TABLE nightjar.places (
    token uuid NOT NULL,
    job text NOT NULL,
    state text NOT NULL,
    joined_at timestamp with time zone DEFAULT transaction_timestamp() NOT NULL,
    since timestamp with time zone DEFAULT transaction_timestamp() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    frequent boolean NOT NULL,
    target bigint NOT NULL,
    children bigint[] NOT NULL,
    CONSTRAINT places_state_check CHECK ((state = ANY (ARRAY['expected'::text, 'waiting'::text, 'working'::text])))
);
CREATE UNLOGGED TABLE nightjar.provider (
    only_row boolean DEFAULT true NOT NULL,
    last_slot timestamp with time zone DEFAULT '-infinity'::timestamp with time zone CONSTRAINT provider_next_slot_not_null NOT NULL,
    blocked_at timestamp with time zone,
    blocked_by text DEFAULT ''::text NOT NULL,
    queue_refused_at timestamp with time zone,
    CONSTRAINT provider_only_row_check CHECK (only_row)
);
CREATE TABLE nightjar.recipients (
    run_id bigint NOT NULL,
    plan_id bigint NOT NULL,
    accounts text[] NOT NULL,
    addresses text[] NOT NULL,
    names text[] NOT NULL,
    send_at timestamp with time zone[],
    id bigint NOT NULL,
    muted boolean[],
    extras text[]
);
ALTER TABLE ONLY nightjar.recipients ALTER COLUMN accounts SET STORAGE EXTERNAL;
ALTER TABLE ONLY nightjar.recipients ALTER COLUMN addresses SET STORAGE EXTERNAL;
ALTER TABLE nightjar.recipients ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.recipients_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.sources (
    id bigint NOT NULL,
    run_id bigint NOT NULL,
    job text NOT NULL,
    account text NOT NULL,
    side text NOT NULL,
    state text NOT NULL,
    date date NOT NULL,
    window_start timestamp with time zone NOT NULL,
    window_end timestamp with time zone NOT NULL,
    batch boolean DEFAULT false NOT NULL,
    name text DEFAULT ''::text NOT NULL,
    hash text DEFAULT ''::text NOT NULL,
    stamp text DEFAULT ''::text NOT NULL,
    records bigint DEFAULT 0 NOT NULL,
    left_out bigint DEFAULT 0 NOT NULL,
    vanished bigint DEFAULT 0 NOT NULL,
    first_at timestamp with time zone,
    last_at timestamp with time zone,
    read_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT sources_side_check CHECK ((side = ANY (ARRAY['provider'::text, 'internal'::text]))),
    CONSTRAINT sources_state_check CHECK ((state = ANY (ARRAY['staged'::text, 'live'::text, 'frozen'::text])))
);
CREATE VIEW nightjar.records AS
 SELECT s.job,
    s.account,
    s.side,
    s.date,
    NULLIF(s.name, ''::text) AS file,
    s.run_id,
    r.id,
    COALESCE(substr(r.line, 5), split_part(r.key, ' '::text, 1)) AS kind,
    NULLIF(substr(r.key, (strpos(r.key, ' '::text) + 5)), ''::text) AS reference,
        CASE
            WHEN (r.key = ''::text) THEN "left"(r.line, 3)
            ELSE split_part(r.key, ' '::text, 2)
        END AS currency,
    (trim_scale(((
        CASE
            WHEN (r.key = ''::text) THEN r.gross
            ELSE r.amount
        END)::numeric * 0.0001)) + 0.00) AS amount,
    COALESCE(r.at, s.window_start) AS occurred_at,
    "left"(r.line, 3) AS settled_currency,
    (trim_scale(((r.gross)::numeric * 0.0001)) + 0.00) AS gross,
    (trim_scale(((r.fee)::numeric * 0.0001)) + 0.00) AS fee
   FROM (nightjar.sources s
     JOIN nightjar.chunks c ON ((c.source_id = s.id))),
    LATERAL ( SELECT unnest(c.ids) AS id,
            unnest(c.keys) AS key,
            unnest(c.amounts) AS amount,
            unnest(c.times) AS at,
            unnest(c.lines) AS line,
            unnest(c.gross) AS gross,
            unnest(c.fees) AS fee,
            unnest(c.hidden) AS hidden) r
  WHERE ((s.state <> 'staged'::text) AND (r.hidden IS NOT TRUE));
ALTER TABLE nightjar.chunks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.records_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.reports (
    delivery_id bigint NOT NULL,
    removed bigint NOT NULL,
    kept bigint NOT NULL,
    expiring bigint NOT NULL,
    name text NOT NULL,
    labels text[],
    expiring_labels text[],
    stranded bigint DEFAULT 0 NOT NULL,
    stranded_labels text[],
    sections json,
    details json,
    extras json,
    dated timestamp with time zone
);
CREATE TABLE nightjar.runs (
    id bigint NOT NULL,
    key text NOT NULL,
    kind text NOT NULL,
    job text NOT NULL,
    date date NOT NULL,
    account text NOT NULL,
    window_start timestamp with time zone NOT NULL,
    window_end timestamp with time zone NOT NULL,
    schema_version integer NOT NULL,
    scheduled_at timestamp with time zone NOT NULL,
    opened_at timestamp with time zone DEFAULT now() NOT NULL,
    state text NOT NULL,
    hold text DEFAULT ''::text NOT NULL,
    rule text NOT NULL,
    superseded text[] DEFAULT '{}'::text[] NOT NULL,
    cancelling boolean DEFAULT false NOT NULL,
    quiet boolean DEFAULT false NOT NULL,
    counts jsonb DEFAULT '{}'::jsonb NOT NULL,
    started_at timestamp with time zone,
    finalized_at timestamp with time zone,
    finished_at timestamp with time zone,
    pruned smallint DEFAULT 0 NOT NULL,
    wording json DEFAULT '{}'::json NOT NULL,
    resumed_at timestamp with time zone,
    revision integer DEFAULT 1 NOT NULL,
    replaced boolean DEFAULT false NOT NULL,
    rule_text json DEFAULT '{}'::json NOT NULL,
    foldable boolean DEFAULT false NOT NULL,
    mail_at timestamp with time zone,
    awaits_mail boolean DEFAULT false NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    waives_warnings boolean DEFAULT false NOT NULL,
    CONSTRAINT runs_check CHECK ((window_start < window_end)),
    CONSTRAINT runs_check1 CHECK (((state = 'held'::text) = (hold <> ''::text))),
    CONSTRAINT runs_state_check CHECK ((state = ANY (ARRAY['open'::text, 'held'::text, 'delivering'::text, 'finished'::text, 'skipped'::text, 'cancelled'::text])))
);
ALTER TABLE nightjar.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE nightjar.sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME nightjar.sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE nightjar.totals (
    currency text NOT NULL,
    kind text NOT NULL,
    records bigint NOT NULL,
    gross numeric NOT NULL,
    fees numeric NOT NULL,
    source_id bigint NOT NULL,
    date date NOT NULL
);
CREATE TABLE nightjar.unmailed (
    run_id bigint NOT NULL,
    kind text NOT NULL,
    period text NOT NULL,
    job text NOT NULL,
    ends_at timestamp with time zone NOT NULL,
    terms json NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE nightjar.untold (
    run_id bigint NOT NULL,
    account text NOT NULL COLLATE pg_catalog."C",
    removed bigint NOT NULL,
    expiring bigint NOT NULL,
    muted boolean NOT NULL
);
CREATE TABLE nightjar.warnings (
    job text NOT NULL COLLATE pg_catalog."C",
    mark bytea NOT NULL,
    run_id bigint NOT NULL,
    account text NOT NULL COLLATE pg_catalog."C",
    goes_on date NOT NULL,
    mailing_id uuid,
    mailed_at timestamp with time zone DEFAULT 'infinity'::timestamp with time zone NOT NULL
);
CREATE TABLE nightjar.workers (
    id bigint NOT NULL,
    holder text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.accounts (
    id bigint NOT NULL,
    email text
);
CREATE TABLE public.drafts (
    id integer NOT NULL,
    name text,
    expires_at timestamp with time zone
);
CREATE TABLE public.items (
    id bigint NOT NULL,
    account_id bigint,
    name text,
    pinned boolean,
    expires_at timestamp with time zone
);
CREATE SEQUENCE public.items_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.items_id_seq OWNED BY public.items.id;
CREATE TABLE public.payments (
    reference text,
    amount bigint,
    paid_at timestamp with time zone
);
ALTER TABLE ONLY public.items ALTER COLUMN id SET DEFAULT nextval('public.items_id_seq'::regclass);
INSERT INTO nightjar.chunks OVERRIDING SYSTEM VALUE VALUES ('2026-12-25 00:00:00+00', '2027-01-01 00:00:00+00', '{t1,t2}', '{"charge USD ch_1","charge USD ch_2"}', '{10000,25000}', '{NULL,NULL}', '{"USD charge","USD charge"}', '{10000,25000}', '{0,0}', 1, 2, '{-1953064355,-1366145386}', NULL);
INSERT INTO nightjar.chunks OVERRIDING SYSTEM VALUE VALUES ('2027-01-01 00:00:00+00', '2027-01-01 00:00:00+00', '{}', '{"charge USD ch_1","charge USD ch_2"}', '{10000,20000}', '{"2027-01-01 00:00:00+00","2027-01-01 00:00:00+00"}', '{}', '{}', '{}', 2, 1, '{-1953064355,-1366145386}', NULL);
INSERT INTO nightjar.deliveries VALUES (1, '496784e7-efb5-484d-967a-bff9b665922b', '2027-01-04 19:49:09.624557+00', '2027-01-04 19:49:09.624557+00', NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 'pending', '', '1', 'queued@customer.example', '', NULL);
INSERT INTO nightjar.deliveries VALUES (2, '4598ca8b-b872-4e1a-87b0-833975303ae0', '2027-01-04 19:49:09.634828+00', '2027-01-04 19:49:09.634828+00', NULL, NULL, NULL, NULL, 0, 0, 0, 0, 0, 'pending', '', '', 'ops@example.com', '', NULL);
INSERT INTO nightjar.jobs VALUES ('drafts', '2027-01-04 19:49:09.496329+00', false, '', NULL);
INSERT INTO nightjar.jobs VALUES ('items', '2027-01-04 19:49:09.496329+00', false, '', NULL);
INSERT INTO nightjar.jobs VALUES ('payments', '2027-01-04 19:49:09.496329+00', false, '', NULL);
INSERT INTO nightjar.leases VALUES ('run payments:2027-01-01:acct_1', 'ed1d5495-1e91-4aa4-8f1d-232976d706e5', 'reconcile@host:4857/lzq2', '2027-01-04 19:49:46.695396+00');
INSERT INTO nightjar.leases VALUES ('run items:2027-01-02', 'ad2da3cb-2611-4f98-a491-3b83863dfd20', 'cleanup@host:4868/jvd2', '2027-01-04 19:49:46.706438+00');
INSERT INTO nightjar.mailings VALUES ('496784e7-efb5-484d-967a-bff9b665922b', 1, 'report', 'drafts', '2027-01-02', '"Items" <items@example.com>', '', '{"subject":"{{.Title}}: {{.Headline}}","text":"{{with .Name}}Hello {{.}},\n\n{{end}}{{.Title}}, {{.Day}}: {{.Headline}}.\n{{if .Expiring}}{{if .ExpiringItems}}\n{{textItems .ExpiringItems}}{{with .ExpiringMore}}  and {{.}} more\n{{end}}{{end -}}\n{{if .Removed}}\n{{.Outcome}}.\n{{end}}{{end}}{{if .Items}}\n{{textItems .Items}}{{with .More}}  and {{.}} more\n{{end}}{{end}}{{if .Kept}}\n{{.Noun.Count .Kept}} could not be {{.Verb}} this time.\n{{if .Stranded}}\nShut down, but still listed: {{.Noun.Count .Stranded}}. The entry remains, and what it stood for is gone.\n{{textList .StrandedLabels}}{{end -}}\n{{end -}}\n{{with .UnsubscribeURL}}\nUnsubscribe from these emails: {{.}}\n{{end -}}\n","html":"\u003c!doctype html\u003e\n\u003chtml lang=\"en\"\u003e\u003chead\u003e\u003cmeta charset=\"utf-8\"\u003e\u003cmeta name=\"viewport\" content=\"width=device-width\"\u003e\u003cmeta name=\"color-scheme\" content=\"light dark\"\u003e\n\u003cstyle\u003e@media (prefers-color-scheme:dark){body{background:#14161d!important;color:#e6e8f0!important}.card{background:#1e212b!important}.card,tr,h2{border-color:#363b4b!important}.box{background:#2a2e3b!important}.due{background:#3d3418!important}.bad{background:#472326!important}.dim{color:#a3aabf!important}.red{color:#ff9c94!important}a{color:#9db8ff}}\u003c/style\u003e\u003c/head\u003e\n\u003cbody style=\"margin:0;padding:24px 12px;background:#f3f4f7;color:#1c2030;font:16px/1.5 -apple-system,''Segoe UI'',Helvetica,Arial,sans-serif\"\u003e\n\u003ctable class=\"card\" role=\"presentation\" align=\"center\" width=\"100%\" style=\"max-width:560px;background:#fff;border:1px solid #dfe2ea;border-radius:10px\"\u003e\n\u003ctr\u003e\u003ctd style=\"padding:28px;word-break:break-word\"\u003e\n\u003cp class=\"dim\" style=\"margin:0;color:#5f667c;font-size:14px\"\u003e{{.Title}} \u0026middot; {{.Day}}\u003c/p\u003e\n\u003ch1 style=\"margin:4px 0 16px;font-size:24px;line-height:1.25\"\u003e{{.Headline}}\u003c/h1\u003e\n{{with .Name}}\u003cp\u003eHello {{.}}, here is what is changing in your account.\u003c/p\u003e\n{{end}}{{if .Expiring}}{{if .ExpiringItems}}\u003cul class=\"due\" style=\"margin:0;padding:12px 16px 12px 36px;background:#fff6e0;border-radius:8px\"\u003e\n{{htmlItems .ExpiringItems}}{{with .ExpiringMore}}\u003cli class=\"dim\" style=\"list-style:none;color:#5f667c\"\u003eand {{.}} more\u003c/li\u003e\n{{end}}\u003c/ul\u003e\n{{end -}}\n{{if .Removed}}\u003ch3 style=\"margin:24px 0 12px;font-size:17px\"\u003e{{.Outcome}}\u003c/h3\u003e\n{{end}}{{end}}{{if .Items}}\u003cul class=\"box\" style=\"margin:0;padding:12px 16px 12px 36px;background:#f6f7fa;border-radius:8px\"\u003e\n{{htmlItems .Items}}{{with .More}}\u003cli class=\"dim\" style=\"list-style:none;color:#5f667c\"\u003eand {{.}} more\u003c/li\u003e\n{{end}}\u003c/ul\u003e\n{{end}}{{if .Kept}}\u003cp class=\"dim\" style=\"margin:20px 0 0;color:#5f667c\"\u003e{{.Noun.Count .Kept}} could not be {{.Verb}} this time.\u003c/p\u003e\n{{if .Stranded}}\u003cp style=\"margin:20px 0 0\"\u003e\u003cb\u003eShut down, but still listed: {{.Noun.Count .Stranded}}.\u003c/b\u003e The entry remains, and what it stood for is gone.\u003c/p\u003e\n{{with .StrandedLabels}}\u003cul\u003e{{htmlList .}}\u003c/ul\u003e\n{{end}}{{end -}}\n{{end -}}\n{{with .UnsubscribeURL}}\u003cp style=\"margin:28px 0 0;font-size:14px\"\u003e\u003ca href=\"{{.}}\"\u003eUnsubscribe from these emails\u003c/a\u003e\u003c/p\u003e\n{{end -}}\n\u003c/td\u003e\u003c/tr\u003e\u003c/table\u003e\n\u003c/body\u003e\u003c/html\u003e\n"}', '{"job":"drafts","date":"2027-01-02","verb":"removed","removed":0,"kept":0,"sections":[{"job":"drafts","date":"2027-01-02","verb":"removed","removed":0,"kept":0}]}', 1, '2027-01-04 19:49:09.622909+00', '{drafts}', '{1}', '');
INSERT INTO nightjar.mailings VALUES ('4598ca8b-b872-4e1a-87b0-833975303ae0', 1, 'summary', 'drafts', '2027-01-02', '"Items" <items@example.com>', '', '{"subject":"[nightjar] cleanup {{.Date}}: {{with .Summary.Troubled}}{{count . \"job\"}} in trouble, {{end}}{{count .Removed \"row\"}} {{.Verb}}{{with .Kept}}, {{.}} kept{{end}}","text":"Summary of {{len .Sections}} jobs, {{.Day}}: {{count .Removed \"row\"}} {{.Verb}}.\n{{range .Sections}}{{if not .Summary.Quiet}}\n== {{.Job}}: {{with .Summary.Late}}{{.}}\n{{end}}{{if .Summary.Run}}{{if .Summary.Cancelled}}cancelled, {{end}}{{count .Removed \"row\"}} {{.Verb}}{{with .Kept}}, {{.}} kept{{end}}\n{{with .Summary}}{{with .Stranded}}\n{{count . \"row\"}} stayed after a teardown call, so the resource is gone and the row is not.\n{{end}}{{with .Figures}}\n{{range .}}  {{.Name}}: {{.Count}}\n{{end}}{{end}}{{with .Largest}}\nLargest accounts:\n{{range .}}  {{.Name}}: {{.Count}}\n{{end}}{{end}}{{with .Unreachable}}{{if .Count}}\n{{count .Count \"account\"}} with no usable recipient:\n{{range .First}}  - {{.}}\n{{end}}{{with .More}}  and {{.}} more\n{{end}}{{end}}{{end}}{{with .Unusable}}{{if .Count}}\n{{count .Count \"account\"}} with a recipient that is not an address:\n{{range .First}}  - {{.}}\n{{end}}{{with .More}}  and {{.}} more\n{{end}}{{end}}{{end}}\nDetails: nightjar runs show {{.Run}}\n{{end}}\n{{- end}}{{end}}{{end}}\n{{range .Sections}}{{if .Summary.Quiet}}{{.Job}}: {{or .Summary.Late \"nothing to do\"}}\n{{end}}{{end -}}\n","html":"\u003c!doctype html\u003e\n\u003chtml lang=\"en\"\u003e\u003chead\u003e\u003cmeta charset=\"utf-8\"\u003e\u003cmeta name=\"viewport\" content=\"width=device-width\"\u003e\u003cmeta name=\"color-scheme\" content=\"light dark\"\u003e\n\u003cstyle\u003e@media (prefers-color-scheme:dark){body{background:#14161d!important;color:#e6e8f0!important}.card{background:#1e212b!important}.card,tr,h2{border-color:#363b4b!important}.box{background:#2a2e3b!important}.due{background:#3d3418!important}.bad{background:#472326!important}.dim{color:#a3aabf!important}.red{color:#ff9c94!important}a{color:#9db8ff}}\u003c/style\u003e\u003c/head\u003e\n\u003cbody style=\"margin:0;padding:24px 12px;background:#f3f4f7;color:#1c2030;font:16px/1.5 -apple-system,''Segoe UI'',Helvetica,Arial,sans-serif\"\u003e\n\u003ctable class=\"card\" role=\"presentation\" align=\"center\" width=\"100%\" style=\"max-width:560px;background:#fff;border:1px solid #dfe2ea;border-radius:10px\"\u003e\n\u003ctr\u003e\u003ctd style=\"padding:28px;word-break:break-word\"\u003e\n\u003cp class=\"dim\" style=\"margin:0;color:#5f667c;font-size:14px\"\u003e{{.Title}} \u0026middot; {{.Day}}\u003c/p\u003e\n{{define \"figures\"}}\u003ctable width=\"100%\" style=\"border-collapse:collapse\"\u003e\n{{range .}}\u003ctr style=\"border-top:1px solid #e8eaf0\"\u003e\u003ctd style=\"padding:6px 0\"\u003e{{.Name}}\u003c/td\u003e\u003ctd align=\"right\"\u003e{{.Count}}\u003c/td\u003e\u003c/tr\u003e\n{{end}}\u003c/table\u003e\n{{end}}{{define \"accounts\"}}\u003cp style=\"margin:0\"\u003e{{range $i, $a := .First}}{{if $i}}, {{end}}{{$a}}{{end}}{{with .More}} and {{.}} more{{end}}\u003c/p\u003e\n{{end -}}\n\u003ch1 style=\"margin:4px 0 16px;font-size:24px\"\u003e{{with .Summary.Troubled}}{{count . \"job\"}} in trouble, {{end}}{{count .Removed \"row\"}} {{.Verb}}\u003c/h1\u003e\n{{range .Sections}}{{if not .Summary.Quiet}}\u003ch2{{if .Summary.Trouble}} class=\"red\"{{end}} style=\"margin:28px 0 12px;padding-top:20px;border-top:1px solid #e8eaf0;font-size:19px{{if .Summary.Trouble}};color:#b3261e{{end}}\"\u003e{{.Job}}{{if .Summary.Run}}: {{if .Summary.Cancelled}}cancelled, {{end}}{{count .Removed \"row\"}} {{.Verb}}{{with .Kept}}, {{.}} kept{{end}}{{end}}\u003c/h2\u003e\n{{with .Summary.Late}}\u003cp class=\"bad\" style=\"padding:12px 16px;background:#fdecec;border-radius:8px\"\u003e{{.}}\u003c/p\u003e\n{{end}}{{if .Summary.Run}}{{with .Summary}}{{with .Stranded}}\u003cp class=\"bad\" style=\"padding:12px 16px;background:#fdecec;border-radius:8px\"\u003e{{count . \"row\"}} stayed after a teardown call, so the resource is gone and the row is not.\u003c/p\u003e\n{{end}}{{template \"figures\" .Figures}}{{with .Largest}}\u003ch2 style=\"margin:24px 0 8px;font-size:17px\"\u003eLargest accounts\u003c/h2\u003e\n{{template \"figures\" .}}{{end}}{{if .Unreachable.Count}}\u003ch2 style=\"margin:24px 0 8px;font-size:17px\"\u003e{{count .Unreachable.Count \"account\"}} with no usable recipient\u003c/h2\u003e\n{{template \"accounts\" .Unreachable}}{{end}}{{if .Unusable.Count}}\u003ch2 style=\"margin:24px 0 8px;font-size:17px\"\u003e{{count .Unusable.Count \"account\"}} with a recipient that is not an address\u003c/h2\u003e\n{{template \"accounts\" .Unusable}}{{end}}\u003cp class=\"dim\" style=\"margin:24px 0 0;color:#5f667c;font-size:14px\"\u003eDetails: \u003ccode\u003enightjar runs show {{.Run}}\u003c/code\u003e\u003c/p\u003e\n{{end}}\n{{end}}{{end}}{{end}}\u003cp class=\"dim\" style=\"margin:28px 0 0;color:#5f667c\"\u003e{{range .Sections}}{{if .Summary.Quiet}}{{.Job}}: {{or .Summary.Late \"nothing to do\"}}\u003cbr\u003e\n{{end}}{{end}}\u003c/p\u003e\n\u003c/td\u003e\u003c/tr\u003e\u003c/table\u003e\n\u003c/body\u003e\u003c/html\u003e\n"}', '{"job":"cleanup","date":"2027-01-02","verb":"removed","removed":1,"kept":0,"sections":[{"job":"drafts","date":"2027-01-02","verb":"removed","removed":1,"kept":0,"summary":{"run":"drafts:2027-01-02","cancelled":false,"figures":[{"name":"Rows planned","count":1},{"name":"Accounts","count":1},{"name":"Reports to send","count":1}],"largest":[{"name":"1","count":1}],"unreachable":{"count":0,"first":null},"unusable":{"count":0,"first":null}}},{"job":"items","date":"2027-01-02","removed":0,"kept":0,"summary":{"run":"","cancelled":false,"late":"has not run; it is new","quiet":true,"figures":null,"largest":null,"unreachable":{"count":0,"first":null},"unusable":{"count":0,"first":null}}}],"summary":{"run":"","cancelled":false,"figures":null,"largest":null,"unreachable":{"count":0,"first":null},"unusable":{"count":0,"first":null}}}', 1, '2027-01-04 19:49:09.633818+00', '{drafts}', '{1}', '');
INSERT INTO nightjar.migrations VALUES (1, 0, true, '2027-01-04 19:49:09.376875');
INSERT INTO nightjar.migrations VALUES (2, 1, true, '2027-01-04 19:49:09.382045');
INSERT INTO nightjar.migrations VALUES (3, 2, true, '2027-01-04 19:49:09.421136');
INSERT INTO nightjar.migrations VALUES (4, 3, true, '2027-01-04 19:49:09.444047');
INSERT INTO nightjar.migrations VALUES (5, 4, true, '2027-01-04 19:49:09.45873');
INSERT INTO nightjar.migrations VALUES (6, 5, true, '2027-01-04 19:49:09.477802');
INSERT INTO nightjar.migrations VALUES (7, 6, true, '2027-01-04 19:49:09.479756');
INSERT INTO nightjar.migrations VALUES (8, 7, true, '2027-01-04 19:49:09.487256');
INSERT INTO nightjar.migrations VALUES (9, 8, true, '2027-01-04 19:49:09.49134');
INSERT INTO nightjar.outbox OVERRIDING SYSTEM VALUE VALUES (1, '496784e7-efb5-484d-967a-bff9b665922b', '{1}', '2027-01-04 19:49:09.624557+00', '-infinity');
INSERT INTO nightjar.outbox OVERRIDING SYSTEM VALUE VALUES (2, '4598ca8b-b872-4e1a-87b0-833975303ae0', '{2}', '2027-01-04 19:49:09.634828+00', '-infinity');
INSERT INTO nightjar.page_results OVERRIDING SYSTEM VALUE VALUES (2, 3, 42949672960, 'removed', '739b093ae9fbb013e24ba87a4069d38a', '{1,2,3,4,5}', '{1-item-1,2-item-1,3-item-1,4-item-1,5-item-1}', NULL, NULL, NULL);
INSERT INTO nightjar.page_results OVERRIDING SYSTEM VALUE VALUES (3, 3, 42949672965, 'removed', '739b093ae9fbb013e24ba87a4069d38a', '{1,2,3,4,5}', '{1-item-2,2-item-2,3-item-2,4-item-2,5-item-2}', NULL, NULL, NULL);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (1, 1, 'plan', 0, 'done', '2027-01-04 19:49:39.584273+00', 1, NULL, 'cleanup@host:4848/cq7a', '2027-01-04 19:49:09.584274+00', '2027-01-04 19:49:09.59722+00', '', '', '{"backlog": 0, "expiring": 0, "candidates": 1}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (3, 1, 'remove', 2, 'done', '2027-01-04 19:49:39.599885+00', 1, NULL, 'cleanup@host:4848/cq7a', '2027-01-04 19:49:09.599886+00', '2027-01-04 19:49:09.604473+00', '', '', '{"removed": 1, "table:public.drafts": 1}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (4, 1, 'recount', 32000, 'done', '2027-01-04 19:49:39.605659+00', 1, NULL, 'cleanup@host:4848/cq7a', '2027-01-04 19:49:09.60566+00', '2027-01-04 19:49:09.608198+00', '', '', '{"remaining": 0}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (2, 1, 'finalize', 32001, 'done', '2027-01-04 19:49:39.609443+00', 1, NULL, 'cleanup@host:4848/cq7a', '2027-01-04 19:49:09.609443+00', '2027-01-04 19:49:09.61661+00', '', '', '{"accounts": 1, "accounts_without_recipient": 0}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (6, 2, 'finalize', 32001, 'pending', '2027-01-04 19:49:14.688097+00', 0, NULL, '', NULL, NULL, '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (5, 2, 'plan', 0, 'done', '2027-01-04 19:49:44.694753+00', 1, NULL, 'reconcile@host:4857/lzq2', '2027-01-04 19:49:14.694753+00', '2027-01-04 19:49:14.706704+00', '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (8, 2, 'file', 1, 'done', '2027-01-04 19:49:44.710868+00', 1, NULL, 'reconcile@host:4857/lzq2', '2027-01-04 19:49:14.710868+00', '2027-01-04 19:49:14.71324+00', '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (9, 2, 'lookback', 1, 'done', '2027-01-04 19:49:44.714378+00', 1, NULL, 'reconcile@host:4857/lzq2', '2027-01-04 19:49:14.714378+00', '2027-01-04 19:49:14.716404+00', '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (7, 2, 'internal', 1, 'done', '2027-01-04 19:49:44.709591+00', 1, NULL, 'reconcile@host:4857/lzq2', '2027-01-04 19:49:14.709591+00', '2027-01-04 19:49:14.720705+00', '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (11, 3, 'finalize', 32001, 'pending', '2027-01-04 19:49:15.702728+00', 0, NULL, '', NULL, NULL, '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (15, 3, 'remove', 2, 'pending', '2027-01-04 19:49:15.709974+00', 0, NULL, '', NULL, NULL, '', '', '{}', '[]', '\x7b22706f736974696f6e73223a224e4f374c4367414441774d44222c2272616e6b223a34323934393637323937357d', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (16, 3, 'recount', 32000, 'pending', '2027-01-04 19:49:15.709978+00', 0, NULL, '', NULL, NULL, '', '', '{}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (10, 3, 'plan', 0, 'done', '2027-01-04 19:49:45.706849+00', 1, NULL, 'cleanup@host:4868/jvd2', '2027-01-04 19:49:15.706849+00', '2027-01-04 19:49:15.710498+00', '', '', '{"backlog": 0, "expiring": 0, "candidates": 20}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (12, 3, 'remove', 2, 'done', '2027-01-04 19:49:45.711485+00', 1, NULL, 'cleanup@host:4868/jvd2', '2027-01-04 19:49:15.711485+00', '2027-01-04 19:49:15.71364+00', '', '', '{"removed": 5, "table:public.items": 5}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (13, 3, 'remove', 2, 'done', '2027-01-04 19:49:45.714577+00', 1, NULL, 'cleanup@host:4868/jvd2', '2027-01-04 19:49:15.714577+00', '2027-01-04 19:49:15.716395+00', '', '', '{"removed": 5, "table:public.items": 5}', '[]', '\x', false);
INSERT INTO nightjar.pages OVERRIDING SYSTEM VALUE VALUES (14, 3, 'remove', 2, 'leased', '2027-01-04 19:49:46.707805+00', 1, 'ad2da3cb-2611-4f98-a491-3b83863dfd20', 'cleanup@host:4868/jvd2', '2027-01-04 19:49:15.717337+00', NULL, '', '', '{}', '[]', '\x7b22706f736974696f6e73223a224b75374c4367414441774d44222c2272616e6b223a34323934393637323937307d', false);
INSERT INTO nightjar.places VALUES ('d5d30e88-6494-4079-94b0-c000c1a965f8', 'payments', 'working', '2027-01-04 19:49:14.68033+00', '2027-01-04 19:49:14.68033+00', '2027-01-04 19:49:46.688413+00', false, 0, '{}');
INSERT INTO nightjar.places VALUES ('42bac4aa-7c4f-496f-8c02-7aac4cf47696', 'items', 'working', '2027-01-04 19:49:15.684675+00', '2027-01-04 19:49:15.684675+00', '2027-01-04 19:49:46.689512+00', false, 86775, '{}');
INSERT INTO nightjar.recipients OVERRIDING SYSTEM VALUE VALUES (3, 10, '{1,2,3,4,5}', '{owner1@customer.example,owner2@customer.example,owner3@customer.example,owner4@customer.example,owner5@customer.example}', '{"","","","",""}', NULL, 2, NULL, NULL);
INSERT INTO nightjar.reports VALUES (1, 1, 0, 0, '', '{stored-label}', NULL, 0, NULL, NULL, NULL, NULL, '2027-01-04 19:49:09.624557+00');
INSERT INTO nightjar.reports VALUES (2, 1, 0, 0, '', NULL, NULL, 0, NULL, NULL, NULL, NULL, '2027-01-04 19:49:09.634828+00');
INSERT INTO nightjar.runs OVERRIDING SYSTEM VALUE VALUES (1, 'drafts:2027-01-02', 'cleanup', 'drafts', '2027-01-02', '', '2027-01-01 02:00:00+00', '2027-01-02 02:00:00+00', 1, '2027-01-02 02:00:00+00', '2027-01-04 19:49:09.573855+00', 'delivering', '', '908c9edb0b27ee4fd22a6ff49ba5ebb9', '{}', false, false, '{"backlog": 0, "removed": 1, "accounts": 1, "expiring": 0, "remaining": 0, "candidates": 1, "table:public.drafts": 1, "accounts_without_recipient": 0}', '2027-01-04 19:49:09.581844+00', '2027-01-04 19:49:09.617338+00', NULL, 0, '{"verb":"removed"}', NULL, 1, false, '{"table":"drafts","where":"expires_at \u003c @cutoff"}', false, '2027-01-02 02:00:00+00', false, '', false);
INSERT INTO nightjar.runs OVERRIDING SYSTEM VALUE VALUES (2, 'payments:2027-01-01:acct_1', 'reconcile', 'payments', '2027-01-01', 'acct_1', '2027-01-01 00:00:00+00', '2027-01-02 00:00:00+00', 1, '2027-01-02 03:00:00+00', '2027-01-04 19:49:14.684671+00', 'open', '', '715ca51ef6bfac83a4e8093892a9b142', '{}', false, false, '{}', '2027-01-04 19:49:14.692479+00', NULL, NULL, 0, '{}', NULL, 1, false, '{"amounts":"minor","internal":"SELECT reference, ''charge'' AS kind, amount, ''usd'' AS currency FROM payments WHERE paid_at \u003e= @window_start AND paid_at \u003c @window_end","provider.type":"csv"}', false, NULL, false, '', false);
INSERT INTO nightjar.runs OVERRIDING SYSTEM VALUE VALUES (3, 'items:2027-01-02', 'cleanup', 'items', '2027-01-02', '', '2027-01-01 02:00:00+00', '2027-01-02 02:00:00+00', 1, '2027-01-02 02:00:00+00', '2027-01-04 19:49:15.699057+00', 'open', '', '892523d075c6c2217b9918fdc4f83d32', '{}', false, false, '{}', '2027-01-04 19:49:15.705127+00', NULL, NULL, 0, '{"verb":"removed"}', NULL, 1, false, '{"table":"items","where":"expires_at \u003c @cutoff AND NOT pinned"}', false, NULL, false, '', false);
INSERT INTO nightjar.sources OVERRIDING SYSTEM VALUE VALUES (2, 2, 'payments', 'acct_1', 'provider', 'staged', '2027-01-01', '2027-01-01 00:00:00+00', '2027-01-02 00:00:00+00', false, '2027-01-01.csv', '35ac4b3c1d7fc3ce7a8ee8ff92e3358d860afe32cf802de76f30bf8c991d3d47', '57 1799005749530947968 1799092149526329232', 2, 0, 0, NULL, NULL, '2027-01-04 19:49:14.711356+00');
INSERT INTO nightjar.sources OVERRIDING SYSTEM VALUE VALUES (1, 2, 'payments', 'acct_1', 'internal', 'staged', '2027-01-01', '2027-01-01 00:00:00+00', '2027-01-02 00:00:00+00', false, '', '0283df64dec94334f9e0cc40ea942a1e', '', 2, 0, 0, NULL, NULL, '2027-01-04 19:49:14.710294+00');
INSERT INTO nightjar.unmailed VALUES (2, 'digest', 'payments 2027-01-01', 'payments', '2027-01-04 19:49:14.684671+00', '{}', '2027-01-04 19:49:14.688985+00');
INSERT INTO public.accounts VALUES (1, 'owner1@customer.example');
INSERT INTO public.accounts VALUES (2, 'owner2@customer.example');
INSERT INTO public.accounts VALUES (3, 'owner3@customer.example');
INSERT INTO public.accounts VALUES (4, 'owner4@customer.example');
INSERT INTO public.accounts VALUES (5, 'owner5@customer.example');
INSERT INTO public.items VALUES (1, 1, '1-item--1', false, '2027-02-03 19:49:09.521661+00');
INSERT INTO public.items VALUES (2, 2, '2-item--1', false, '2027-02-03 19:49:09.521661+00');
INSERT INTO public.items VALUES (3, 3, '3-item--1', false, '2027-02-03 19:49:09.521661+00');
INSERT INTO public.items VALUES (4, 4, '4-item--1', false, '2027-02-03 19:49:09.521661+00');
INSERT INTO public.items VALUES (5, 5, '5-item--1', false, '2027-02-03 19:49:09.521661+00');
INSERT INTO public.items VALUES (6, 1, '1-item-0', true, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (7, 2, '2-item-0', true, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (8, 3, '3-item-0', true, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (9, 4, '4-item-0', true, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (10, 5, '5-item-0', true, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (21, 2, '2-item-3', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (22, 3, '3-item-3', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (23, 4, '4-item-3', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (24, 5, '5-item-3', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (25, 3, '3-item-4', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (26, 4, '4-item-4', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (27, 5, '5-item-4', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (28, 4, '4-item-5', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (29, 5, '5-item-5', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.items VALUES (30, 5, '5-item-6', false, '2025-11-30 19:49:09.521661+00');
INSERT INTO public.payments VALUES ('ch_1', 100, '2027-01-01 12:00:00+00');
INSERT INTO public.payments VALUES ('ch_2', 200, '2027-01-01 12:00:00+00');
SELECT pg_catalog.setval('nightjar.attempts_id_seq', 1, false);
SELECT pg_catalog.setval('nightjar.copies_id_seq', 1, false);
SELECT pg_catalog.setval('nightjar.decisions_id_seq', 1, false);
SELECT pg_catalog.setval('nightjar.deliveries_id_seq', 2, true);
SELECT pg_catalog.setval('nightjar.differences_id_seq', 1, false);
SELECT pg_catalog.setval('nightjar.migrations_id_seq', 9, true);
SELECT pg_catalog.setval('nightjar.outbox_id_seq', 2, true);
SELECT pg_catalog.setval('nightjar.page_results_id_seq', 3, true);
SELECT pg_catalog.setval('nightjar.pages_id_seq', 16, true);
SELECT pg_catalog.setval('nightjar.recipients_id_seq', 2, true);
SELECT pg_catalog.setval('nightjar.records_id_seq', 2, true);
SELECT pg_catalog.setval('nightjar.runs_id_seq', 3, true);
SELECT pg_catalog.setval('nightjar.sources_id_seq', 2, true);
SELECT pg_catalog.setval('public.items_id_seq', 30, true);
ALTER TABLE ONLY nightjar.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.copies
    ADD CONSTRAINT copies_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.deliveries
    ADD CONSTRAINT deliveries_mailing_id_account_recipient_key UNIQUE (mailing_id, account, recipient);
ALTER TABLE ONLY nightjar.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.unmatched
    ADD CONSTRAINT differences_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY nightjar.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY nightjar.mailings
    ADD CONSTRAINT mailings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.notices
    ADD CONSTRAINT notices_pkey PRIMARY KEY (channel, name, subject);
ALTER TABLE ONLY nightjar.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.page_results
    ADD CONSTRAINT page_results_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.places
    ADD CONSTRAINT places_pkey PRIMARY KEY (token);
ALTER TABLE ONLY nightjar.provider
    ADD CONSTRAINT provider_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY nightjar.recipients
    ADD CONSTRAINT recipients_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.chunks
    ADD CONSTRAINT records_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (delivery_id);
ALTER TABLE ONLY nightjar.runs
    ADD CONSTRAINT runs_key_key UNIQUE (key);
ALTER TABLE ONLY nightjar.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nightjar.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (mailing_id, at, backend);
ALTER TABLE ONLY nightjar.totals
    ADD CONSTRAINT totals_pkey PRIMARY KEY (source_id, date, currency, kind);
ALTER TABLE ONLY nightjar.unmailed
    ADD CONSTRAINT unmailed_pkey PRIMARY KEY (run_id, kind);
ALTER TABLE ONLY nightjar.untold
    ADD CONSTRAINT untold_pkey PRIMARY KEY (run_id, account);
ALTER TABLE ONLY nightjar.warnings
    ADD CONSTRAINT warnings_pkey PRIMARY KEY (job, mark);
ALTER TABLE ONLY nightjar.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.drafts
    ADD CONSTRAINT drafts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
CREATE INDEX attempts_by_delivery ON nightjar.attempts USING btree (delivery_id);
CREATE INDEX chunks_by_source ON nightjar.chunks USING btree (source_id);
CREATE INDEX copies_by_date ON nightjar.copies USING btree (job, date);
CREATE INDEX copies_by_expiry ON nightjar.copies USING btree (expires_at);
CREATE INDEX copies_by_page ON nightjar.copies USING btree (run_id, page_id);
CREATE INDEX decisions_by_job ON nightjar.decisions USING btree (job, date);
CREATE UNIQUE INDEX decisions_one_purge ON nightjar.decisions USING btree (job, date) WHERE (action = 'purge'::text);
CREATE INDEX deliveries_by_address ON nightjar.deliveries USING btree (lower(recipient)) WHERE (state <> 'pending'::text);
CREATE INDEX deliveries_pending ON nightjar.deliveries USING btree (due_at, id) WHERE (state = 'pending'::text);
CREATE INDEX deliveries_troubled ON nightjar.deliveries USING btree (mailing_id) WHERE (state = ANY (ARRAY['failed'::text, 'uncertain'::text]));
CREATE INDEX mailings_by_date ON nightjar.mailings USING btree (job, date);
CREATE INDEX mailings_by_jobs ON nightjar.mailings USING gin (jobs) WITH (fastupdate=off);
CREATE INDEX mailings_by_run ON nightjar.mailings USING btree (run_id);
CREATE INDEX mailings_by_runs ON nightjar.mailings USING gin (run_ids) WITH (fastupdate=off);
CREATE INDEX outbox_by_due ON nightjar.outbox USING btree (due_at, id);
CREATE INDEX page_results_by_run ON nightjar.page_results USING btree (run_id, page_id, id);
CREATE INDEX pages_by_run ON nightjar.pages USING btree (run_id);
CREATE INDEX pages_unfinished ON nightjar.pages USING btree (run_id, stage, due_at) WHERE (state = ANY (ARRAY['pending'::text, 'leased'::text, 'failed'::text]));
CREATE INDEX recipients_by_run ON nightjar.recipients USING btree (run_id);
CREATE INDEX runs_by_account ON nightjar.runs USING btree (job, account, window_end);
CREATE INDEX runs_by_date ON nightjar.runs USING btree (job, date, scheduled_at, revision);
CREATE INDEX runs_open ON nightjar.runs USING btree (job, date) WHERE (state = 'open'::text);
CREATE INDEX runs_to_fold ON nightjar.runs USING btree (job, date) WHERE (foldable AND (pruned >= 2));
CREATE INDEX runs_to_prune ON nightjar.runs USING btree (pruned, finished_at);
CREATE INDEX runs_unfinished ON nightjar.runs USING btree (job) WHERE (finished_at IS NULL);
CREATE INDEX sources_by_day ON nightjar.sources USING btree (job, account, window_start);
CREATE INDEX sources_staged ON nightjar.sources USING btree (run_id) WHERE (state = 'staged'::text);
CREATE INDEX tallies_by_time ON nightjar.tallies USING btree (at);
CREATE INDEX unmailed_by_end ON nightjar.unmailed USING btree (ends_at);
CREATE INDEX unmailed_by_period ON nightjar.unmailed USING btree (kind, period);
CREATE INDEX unmatched_by_account ON nightjar.unmatched USING btree (job, account);
CREATE INDEX untold_by_account ON nightjar.untold USING btree (account);
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.attempts FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.chunks FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.copies FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.decisions FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.deliveries FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.jobs FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.leases FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.mailings FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.migrations FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.notices FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.outbox FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.page_results FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.pages FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.recipients FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.reports FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.runs FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.sources FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.tallies FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.totals FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.unmailed FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.unmatched FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.untold FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.warnings FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR DELETE OR UPDATE ON nightjar.workers FOR EACH STATEMENT WHEN ((current_setting('synchronous_commit'::text) = 'off'::text)) EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER forget AFTER DELETE ON nightjar.deliveries REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION nightjar.forget_deliveries();
CREATE TRIGGER tally AFTER UPDATE ON nightjar.deliveries REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION nightjar.tally();
ALTER TABLE ONLY nightjar.mailings
    ADD CONSTRAINT mailings_run_id_fkey FOREIGN KEY (run_id) REFERENCES nightjar.runs(id);
ALTER TABLE ONLY nightjar.pages
    ADD CONSTRAINT pages_run_id_fkey FOREIGN KEY (run_id) REFERENCES nightjar.runs(id);
ALTER TABLE ONLY nightjar.unmailed
    ADD CONSTRAINT unmailed_run_id_fkey FOREIGN KEY (run_id) REFERENCES nightjar.runs(id);
