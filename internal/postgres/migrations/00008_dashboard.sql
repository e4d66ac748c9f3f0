-- +goose Up

-- Package cleanup. A row is an account that had news from a run, and was not told.
CREATE TABLE nightjar.untold (
    run_id   bigint NOT NULL,
    account  text COLLATE "C" NOT NULL,
    removed  bigint NOT NULL,
    expiring bigint NOT NULL,
    -- If it is not muted, it has no usable recipient.
    muted    boolean NOT NULL,
    PRIMARY KEY (run_id, account)
);
CREATE INDEX untold_by_account ON nightjar.untold (account);
CREATE TRIGGER commit_durably BEFORE INSERT OR UPDATE OR DELETE ON nightjar.untold FOR EACH STATEMENT
    WHEN (current_setting('synchronous_commit') = 'off') EXECUTE FUNCTION nightjar.commit_durably();

-- +goose StatementBegin
DO $$
DECLARE statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT %s ON nightjar.untold TO %s', a.privilege_type,
            CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM pg_class t, aclexplode(t.relacl) a WHERE t.oid = 'nightjar.page_results'::regclass
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
-- +goose StatementEnd

-- Package delivery. This is for a search by address. Pending deliveries are left out, so that each enters it only once.
CREATE INDEX deliveries_by_address ON nightjar.deliveries (lower(recipient)) WHERE state <> 'pending';
