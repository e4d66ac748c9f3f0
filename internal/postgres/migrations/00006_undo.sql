-- +goose Up

-- Package run. What was decided about a job, and by whom. It outlives the runs that it names.
CREATE TABLE nightjar.decisions (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL DEFAULT now(),
    job     text NOT NULL,
    -- The date of the runs that it is about. A decision about the whole job has none.
    date    date,
    run_key text NOT NULL,
    action  text NOT NULL,
    who     text NOT NULL,
    why     text NOT NULL,
    -- How many of the application's rows it has restored or purged.
    size    bigint NOT NULL DEFAULT 0
);
CREATE INDEX decisions_by_job ON nightjar.decisions (job, date);
CREATE UNIQUE INDEX decisions_one_purge ON nightjar.decisions (job, date) WHERE action = 'purge';

-- Package cleanup. One row has what one page has deleted from one table, or has changed in it, as parallel arrays.
CREATE TABLE nightjar.copies (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id     bigint NOT NULL,
    page_id    bigint NOT NULL,
    job        text NOT NULL,
    date       date NOT NULL,
    expires_at timestamptz NOT NULL,
    change     text NOT NULL CHECK (change IN ('deleted', 'set', 'unlinked')),
    table_name text NOT NULL,
    table_id   bigint NOT NULL,
    -- The table's columns at the time, and those of the foreign key that was unlinked.
    columns    jsonb NOT NULL,
    link       text[] NOT NULL DEFAULT '{}',
    size       bigint NOT NULL,
    -- Which of the page's own rows each row went with. Without this array, each stands alone.
    families   integer[],
    accounts   text[],
    -- Each row's text form before the change and, unless it was deleted, after it.
    old_rows   text[] NOT NULL,
    new_rows   text[]
);
CREATE INDEX copies_by_page ON nightjar.copies (run_id, page_id);
CREATE INDEX copies_by_date ON nightjar.copies (job, date);
CREATE INDEX copies_by_expiry ON nightjar.copies (expires_at);

CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.decisions FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();
CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.copies FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();

-- +goose StatementBegin
DO $$
DECLARE name text;
BEGIN
    -- The default compression would take longer than the delete does. Not every server is built with lz4.
    FOREACH name IN ARRAY ARRAY['families', 'accounts', 'old_rows', 'new_rows'] LOOP
        BEGIN
            EXECUTE format('ALTER TABLE nightjar.copies ALTER %I SET COMPRESSION lz4', name);
        EXCEPTION WHEN feature_not_supported THEN
            EXECUTE format('ALTER TABLE nightjar.copies ALTER %I SET STORAGE EXTERNAL', name);
        END;
    END LOOP;
    -- Default privileges must not open the application's rows to a role that may read only Nightjar's bookkeeping.
    FOR name IN SELECT DISTINCT CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class t, aclexplode(t.relacl) a WHERE t.oid = 'nightjar.copies'::regclass AND a.grantee <> t.relowner
    LOOP
        EXECUTE 'REVOKE ALL ON nightjar.copies FROM ' || name;
    END LOOP;
    -- A role that works pages is Nightjar's own.
    FOR name IN SELECT a.grantee::regrole::text FROM pg_class t, aclexplode(t.relacl) a
        WHERE t.oid = 'nightjar.pages'::regclass AND a.privilege_type = 'INSERT' AND a.grantee <> 0
    LOOP
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON nightjar.copies, nightjar.decisions TO ' || name;
    END LOOP;
END $$;
-- +goose StatementEnd

-- Runs that have outlived their outcomes go through that tier once more, since it now takes failed reports too.
UPDATE nightjar.runs SET pruned = 1 WHERE pruned >= 2 AND id IN (SELECT run_id FROM nightjar.mailings);
