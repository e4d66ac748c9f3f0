-- +goose Up

-- Package run. A further run of the same occurrence has the next revision, and may replace the earlier ones' result.
ALTER TABLE nightjar.runs ADD revision integer NOT NULL DEFAULT 1, ADD replaced boolean NOT NULL DEFAULT false,
    -- The job's settings as people read them. They are shown and never executed.
    ADD rule_text json NOT NULL DEFAULT '{}',
    -- A run of a job with several runs a day is summed into its day's total when it is old.
    ADD foldable boolean NOT NULL DEFAULT false,
    -- The reports' deadline counts from mail_at. A run that awaits its mail cannot finish until that is written.
    ADD mail_at timestamptz, ADD awaits_mail boolean NOT NULL DEFAULT false;
DROP INDEX nightjar.runs_by_date;
CREATE INDEX runs_by_date ON nightjar.runs (job, date, scheduled_at, revision);
CREATE INDEX runs_open ON nightjar.runs (job, date) WHERE state = 'open';
CREATE INDEX runs_to_prune ON nightjar.runs (pruned, finished_at);
CREATE INDEX runs_to_fold ON nightjar.runs (job, date) WHERE foldable AND pruned >= 2;

-- Package places. A row is a runner that works, a runner that waits, or a job that a clock is waiting to start. Each
-- is renewed all the time, so losing the table in a crash costs nothing.
CREATE UNLOGGED TABLE nightjar.places (
    token         uuid PRIMARY KEY,
    job           text NOT NULL,
    state         text NOT NULL CHECK (state IN ('expected', 'waiting', 'working')),
    joined_at     timestamptz NOT NULL DEFAULT transaction_timestamp(),
    -- When it began to wait or to work.
    since         timestamptz NOT NULL DEFAULT transaction_timestamp(),
    expires_at    timestamptz NOT NULL,
    frequent      boolean NOT NULL,
    target        bigint NOT NULL,
    children      bigint[] NOT NULL
);

-- Package mailing. A row says that a run's results are yet to go into a mail of one kind.
CREATE TABLE nightjar.unmailed (
    run_id     bigint NOT NULL REFERENCES nightjar.runs,
    kind       text NOT NULL,
    -- Rows with the same kind and period go into one mailing.
    period     text NOT NULL,
    job        text NOT NULL,
    -- The period is not looked at before it ends.
    ends_at    timestamptz NOT NULL,
    -- What the mail needs to know of the job's settings.
    terms      json NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (run_id, kind)
);
CREATE INDEX unmailed_by_period ON nightjar.unmailed (kind, period);
CREATE INDEX unmailed_by_end ON nightjar.unmailed (ends_at);
CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.unmailed FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();

-- A reconciliation that is under way, or is recent and has had no digest, is still to be told of.
INSERT INTO nightjar.unmailed (run_id, kind, period, job, ends_at, terms, created_at)
SELECT r.id, 'digest', r.job || ' ' || to_char(r.date, 'YYYY-MM-DD'), r.job, r.opened_at, '{}', r.opened_at
FROM nightjar.runs r LEFT JOIN nightjar.mailings m ON m.job = r.job AND m.date = r.date AND m.kind = 'digest'
WHERE r.kind = 'reconcile' AND m.id IS NULL AND (r.finalized_at IS NULL OR r.opened_at > now() - interval '7 days');

-- Package delivery. A mailing may cover several jobs. It counts among the reports of one run of each, and job and
-- run_id name the first of those.
ALTER TABLE nightjar.mailings DROP CONSTRAINT mailings_job_date_kind_key, ADD jobs text[], ADD run_ids bigint[];
UPDATE nightjar.mailings SET jobs = ARRAY[job], run_ids = ARRAY[run_id];
ALTER TABLE nightjar.mailings ALTER jobs SET NOT NULL, ALTER run_ids SET NOT NULL;
CREATE INDEX mailings_by_date ON nightjar.mailings (job, date);
CREATE INDEX mailings_by_jobs ON nightjar.mailings USING gin (jobs) WITH (fastupdate = off);
CREATE INDEX mailings_by_runs ON nightjar.mailings USING gin (run_ids) WITH (fastupdate = off);

CREATE OR REPLACE VIEW nightjar.mailing_counts AS
SELECT m.id, m.run_id, m.job, m.expected,
    (m.expected - t.sent - t.failed - t.uncertain - t.cancelled)::bigint AS pending,
    t.sent, t.failed, t.uncertain, t.cancelled, t.resent, m.run_ids, m.created_at
FROM nightjar.mailings m, LATERAL (
    SELECT coalesce(sum(sent), 0)::bigint AS sent, coalesce(sum(failed), 0)::bigint AS failed,
        coalesce(sum(uncertain), 0)::bigint AS uncertain, coalesce(sum(cancelled), 0)::bigint AS cancelled,
        coalesce(sum(resent), 0)::bigint AS resent
    FROM nightjar.tallies WHERE mailing_id = m.id) t;

-- A report that covers several jobs has an object here for each that has something to say.
ALTER TABLE nightjar.reports ADD sections json;

-- Package reconcile. A withdrawn difference is one that a further run of its window did not find again.
ALTER TABLE nightjar.differences ADD withdrawn boolean NOT NULL DEFAULT false;
CREATE INDEX differences_by_run ON nightjar.differences (run_id);
