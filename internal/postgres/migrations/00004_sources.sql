-- +goose Up

-- Package reconcile. Amounts are whole ten-thousandths of the currency's major unit, and the views give decimals.
--
-- A source is one reading of a file, of a provider's window or of a day of the ledger. It is staged until its run is
-- finalized, and live from then on. Of a frozen source, only the records in the table unmatched take part in matching.
CREATE TABLE nightjar.sources (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id       bigint NOT NULL,
    job          text NOT NULL,
    account      text NOT NULL,
    side         text NOT NULL CHECK (side IN ('provider', 'internal')),
    state        text NOT NULL CHECK (state IN ('staged', 'live', 'frozen')),
    -- The day that it belongs to. A batch belongs to the day of the run that read it.
    date         date NOT NULL,
    window_start timestamptz NOT NULL,
    window_end   timestamptz NOT NULL,
    batch        boolean NOT NULL DEFAULT false,
    -- Only a file has a name and a stamp. A day of the ledger has a digest of its rows for a hash.
    name         text NOT NULL DEFAULT '',
    hash         text NOT NULL DEFAULT '',
    stamp        text NOT NULL DEFAULT '',
    records      bigint NOT NULL DEFAULT 0,
    left_out     bigint NOT NULL DEFAULT 0,
    -- Matched records that have left the ledger since an earlier reading, and are kept.
    vanished     bigint NOT NULL DEFAULT 0,
    -- A file's earliest and latest dates.
    first_at     timestamptz,
    last_at      timestamptz,
    read_at      timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX sources_by_day ON nightjar.sources (job, account, window_start);
CREATE INDEX sources_staged ON nightjar.sources (run_id) WHERE state = 'staged';
CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.sources FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();

-- A finalized run kept no ledger side, so its day is frozen. An unfinalized run's records stay staged.
INSERT INTO nightjar.sources (run_id, job, account, side, state, date, window_start, window_end, records, read_at)
SELECT r.id, r.job, r.account, s.side, CASE WHEN r.finalized_at IS NULL THEN 'staged' ELSE 'frozen' END, r.date,
    r.window_start, r.window_end, coalesce((r.counts ->> (s.side || '_records'))::bigint, 0),
    coalesce(r.finalized_at, now())
FROM nightjar.runs r, (VALUES ('provider'), ('internal')) AS s (side)
WHERE r.kind = 'reconcile' AND r.state <> 'cancelled' AND NOT r.replaced AND (r.finalized_at IS NOT NULL OR EXISTS (
    SELECT FROM nightjar.pages p
    WHERE p.run_id = r.id AND p.state = 'done'
        AND p.kind = CASE s.side WHEN 'provider' THEN 'plan' ELSE 'internal' END))
ORDER BY r.id;
ANALYZE nightjar.sources;

UPDATE nightjar.pages SET input = '{"path":'::bytea || input || '}'::bytea WHERE kind = 'file' AND input <> '';

-- A chunk is some of a source's records. A time is NULL if the record has none. A hash is the first four bytes of the
-- SHA-256 of "kind reference". A provider's record is hidden if another copy or version of it counts in its place.
ALTER TABLE nightjar.records RENAME TO chunks;
ALTER TABLE nightjar.chunks ADD source_id bigint, ADD hashes integer[], ADD hidden boolean[];
ALTER TABLE nightjar.chunks ALTER hashes SET STORAGE EXTERNAL;

CREATE FUNCTION nightjar.hash_of(kind text, reference text) RETURNS integer LANGUAGE sql STABLE
RETURN ('x' || encode(substr(sha256(convert_to(kind || ' ' || reference, 'UTF8')), 1, 4), 'hex'))::bit(32)::integer;

UPDATE nightjar.chunks c SET source_id = s.id,
    times = CASE WHEN c.side = 'provider' AND c.first_at < ALL(c.times)
        THEN array_replace(c.times, s.window_start, NULL) ELSE c.times END,
    hashes = CASE WHEN s.state = 'staged' THEN ARRAY(
        SELECT nightjar.hash_of(split_part(key, ' ', 1), substr(key, strpos(key, ' ') + 5)) FROM unnest(c.keys) AS key)
    END
FROM nightjar.sources s WHERE s.run_id = c.run_id AND s.side = c.side;
DELETE FROM nightjar.chunks WHERE source_id IS NULL;

-- Repeats were stored and left out of every count, so they are hidden. One with no time is a repeat for a week.
WITH record AS (
    SELECT c.id AS chunk, c.job, c.account, s.read_at, s.window_start, generate_subscripts(c.ids, 1) AS position,
        unnest(c.ids COLLATE "C") AS id, unnest(c.keys COLLATE "C") AS key, unnest(c.amounts) AS amount,
        unnest(c.lines COLLATE "C") AS line, unnest(c.gross) AS gross, unnest(c.times) AS at
    FROM nightjar.chunks c JOIN nightjar.sources s ON s.id = c.source_id WHERE s.state = 'frozen'
), judged AS (
    SELECT chunk, position, coalesce(coalesce(at, window_start) - lag(coalesce(at, window_start)) OVER (
        PARTITION BY id, key, amount, line, gross, job, account ORDER BY read_at, chunk, position)
        BETWEEN interval '-7 days' AND interval '7 days', false) AS hidden
    FROM record
)
UPDATE nightjar.chunks c SET hidden = j.hidden
FROM (SELECT chunk, array_agg(hidden ORDER BY position) AS hidden FROM judged GROUP BY 1 HAVING bool_or(hidden)) j
WHERE c.id = j.chunk;

ALTER TABLE nightjar.chunks DROP run_id, DROP job, DROP account, DROP side, ALTER source_id SET NOT NULL;
CREATE INDEX chunks_by_source ON nightjar.chunks (source_id);

-- The provider's totals are those of each source's records that are not hidden, by the records' own dates.
ALTER TABLE nightjar.totals ADD source_id bigint, ADD date date;
UPDATE nightjar.totals t SET source_id = s.id, date = s.date
FROM nightjar.sources s WHERE s.run_id = t.run_id AND s.side = 'provider';
DELETE FROM nightjar.totals WHERE source_id IS NULL;
ALTER TABLE nightjar.totals DROP CONSTRAINT totals_pkey, ADD PRIMARY KEY (source_id, date, currency, kind);
ALTER TABLE nightjar.totals DROP run_id;

-- A row is a record that has no partner. A difference is one row that has a type, and any rows whose partner_id names
-- it; only that row has the sums. Its listed_at is NULL while it waits for a file. A cleared row stays only if it is
-- resolved or its source is frozen. A withdrawn row is a resolution whose records have changed since.
DROP VIEW nightjar.open_differences;
ALTER TABLE nightjar.differences RENAME TO unmatched;
ALTER TABLE nightjar.unmatched ADD source_id bigint, ADD date date, ADD hash integer NOT NULL DEFAULT 0,
    -- Which of its side's equal records it is. With 0, that is unknown and its time may be an equal record's.
    ADD position integer NOT NULL DEFAULT 0,
    ADD provider_sum bigint NOT NULL DEFAULT 0, ADD internal_sum bigint NOT NULL DEFAULT 0,
    ADD internal_currency text NOT NULL DEFAULT '';
DELETE FROM nightjar.unmatched WHERE withdrawn AND resolved_at IS NULL;
UPDATE nightjar.unmatched u SET source_id = n.source_id, date = n.date, hash = nightjar.hash_of(u.kind, u.reference),
    partner_id = CASE WHEN u.type IS NULL THEN u.partner_id END,
    provider_sum = CASE WHEN u.type IS NOT NULL AND u.side = 'provider' THEN u.amount ELSE 0 END,
    internal_sum = CASE WHEN u.type IS NULL THEN 0 WHEN u.side = 'internal' THEN u.amount
        ELSE coalesce(n.amount, 0) END,
    internal_currency = CASE WHEN u.type IS NULL THEN '' WHEN u.side = 'internal' THEN u.currency
        ELSE coalesce(n.currency, '') END
FROM (
    SELECT d.id, s.id AS source_id, r.date, partner.amount, partner.currency
    FROM nightjar.unmatched d JOIN nightjar.runs r ON r.id = d.run_id
    LEFT JOIN nightjar.unmatched partner ON partner.id = d.partner_id
    LEFT JOIN nightjar.sources s ON s.job = d.job AND s.account = d.account AND s.side = d.side
        AND s.window_start = r.window_start AND s.state = 'frozen') n
WHERE u.id = n.id;
ALTER TABLE nightjar.unmatched DROP repeated, ALTER date SET NOT NULL;
DROP INDEX nightjar.differences_by_account, nightjar.differences_by_run;
CREATE INDEX unmatched_by_account ON nightjar.unmatched (job, account);
DROP FUNCTION nightjar.hash_of;

CREATE VIEW nightjar.differences AS
SELECT id, run_id, job, account, date, side, kind, reference, currency, trim_scale(amount * 0.0001) + 0.00 AS amount,
    occurred_at, type, partner_id, grace_ends, listed_at, cleared_at, resolved_at, resolved_by, resolution
FROM nightjar.unmatched;

CREATE VIEW nightjar.open_differences AS
SELECT * FROM nightjar.differences
WHERE cleared_at IS NULL AND resolved_at IS NULL AND type IS NOT NULL AND listed_at <= now();

CREATE VIEW nightjar.records AS
SELECT s.job, s.account, s.side, s.date, nullif(s.name, '') AS file, s.run_id, r.id,
    coalesce(substr(r.line, 5), split_part(r.key, ' ', 1)) AS kind,
    nullif(substr(r.key, strpos(r.key, ' ') + 5), '') AS reference,
    CASE WHEN r.key = '' THEN left(r.line, 3) ELSE split_part(r.key, ' ', 2) END AS currency,
    trim_scale(CASE WHEN r.key = '' THEN r.gross ELSE r.amount END * 0.0001) + 0.00 AS amount,
    coalesce(r.at, s.window_start) AS occurred_at, left(r.line, 3) AS settled_currency,
    trim_scale(r.gross * 0.0001) + 0.00 AS gross, trim_scale(r.fee * 0.0001) + 0.00 AS fee
FROM nightjar.sources s JOIN nightjar.chunks c ON c.source_id = s.id, LATERAL (
    SELECT unnest(c.ids) AS id, unnest(c.keys) AS key, unnest(c.amounts) AS amount, unnest(c.times) AS at,
        unnest(c.lines) AS line, unnest(c.gross) AS gross, unnest(c.fees) AS fee, unnest(c.hidden) AS hidden) r
WHERE s.state <> 'staged' AND r.hidden IS NOT TRUE;

-- Whoever could read a table can read the views that now have its name, and Nightjar's own role can write sources.
-- +goose StatementBegin
DO $$
DECLARE statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT %s ON nightjar.%I TO %s', a.privilege_type, heir.name,
            CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (VALUES ('chunks', 'records'), ('chunks', 'sources'), ('unmatched', 'differences'),
                ('unmatched', 'open_differences')) AS heir (old, name)
        JOIN pg_class t ON t.oid = ('nightjar.' || heir.old)::regclass, aclexplode(t.relacl) a
        WHERE a.privilege_type = 'SELECT' OR heir.name = 'sources'
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
-- +goose StatementEnd
