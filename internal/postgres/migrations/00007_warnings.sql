-- +goose Up

-- Package run. An operator may let one run remove rows whose owners have not been warned.
ALTER TABLE nightjar.runs ADD waives_warnings boolean NOT NULL DEFAULT false;

-- Package cleanup. A row here says that one of the application's rows has been announced to its owner.
CREATE TABLE nightjar.warnings (
    job        text COLLATE "C" NOT NULL,
    -- A digest of the row's table, key, account and times, so that a renewal or a new owner makes it another row.
    mark       bytea NOT NULL,
    run_id     bigint NOT NULL,
    account    text COLLATE "C" NOT NULL,
    -- The date that the owner was given.
    goes_on    date NOT NULL,
    -- The warning's age counts from mailed_at, or from when the account's reports in this mailing settled if later.
    mailing_id uuid,
    mailed_at  timestamptz NOT NULL DEFAULT 'infinity',
    PRIMARY KEY (job, mark)
);
CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.warnings FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();

-- Whoever could read or write the results of runs can do the same with the warnings.
-- +goose StatementBegin
DO $$
DECLARE statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT %s ON nightjar.warnings TO %s', a.privilege_type,
            CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM pg_class t, aclexplode(t.relacl) a WHERE t.oid = 'nightjar.page_results'::regclass
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
-- +goose StatementEnd

-- Expiring rows that are yet to be mailed have no date and no warning on record. The next run announces them.
DELETE FROM nightjar.page_results WHERE outcome = 'expiring';
ALTER TABLE nightjar.page_results ADD links text[], ADD goes_on date;
-- Each of the extras is a JSON object with those of a recipient's columns that the mail uses.
ALTER TABLE nightjar.recipients ADD muted boolean[], ADD extras text[];

-- Package delivery. A report's details are its links and its dates of removal. It is dated when it first became due.
ALTER TABLE nightjar.mailings ADD reply_to text NOT NULL DEFAULT '';
ALTER TABLE nightjar.reports ADD details json, ADD extras json, ADD dated timestamptz;
