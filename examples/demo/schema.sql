-- Preview environments: 2,400 of 20,000 have expired, over 400 accounts.
CREATE TABLE accounts (id bigint PRIMARY KEY, email text);
CREATE TABLE previews (
    id         bigint PRIMARY KEY,
    account_id bigint NOT NULL REFERENCES accounts,
    name       text NOT NULL,
    pinned     boolean NOT NULL,
    expires_at timestamptz NOT NULL
);
INSERT INTO accounts SELECT n, 'team' || n || '@example.com' FROM generate_series(1, 400) n;
INSERT INTO previews
SELECT n, CASE WHEN n <= 800 THEN 1 + n % 40 ELSE 1 + n % 400 END,
    (ARRAY['fix-checkout', 'dark-mode', 'search-v2', 'new-pricing', 'bump-deps', 'faster-feed', 'onboarding'])[1 + n % 7] || '-pr-' || (1000 + n),
    n BETWEEN 2401 AND 2500, now() + CASE WHEN n <= 2500 THEN interval '-3 days' ELSE interval '7 days' END
FROM generate_series(1, 20000) n;

-- Exports have never been cleaned up, so most of them are old, and the guard holds their first run.
CREATE TABLE exports (id bigint PRIMARY KEY, account_id bigint NOT NULL REFERENCES accounts, file text NOT NULL, created_at timestamptz NOT NULL);
CREATE TABLE downloads (export_id bigint NOT NULL REFERENCES exports ON DELETE CASCADE, downloaded_at timestamptz NOT NULL);
CREATE INDEX ON downloads (export_id);
INSERT INTO exports SELECT n, 1 + n * n % 23, 'usage-' || n || '.csv', now() - n * interval '5 hours' FROM generate_series(1, 500) n;
INSERT INTO downloads SELECT id, created_at FROM exports, generate_series(1, 2);

-- Yesterday's payments, and the provider's report of them with three differences planted.
CREATE TABLE payments (charge_id text PRIMARY KEY, amount bigint NOT NULL, currency text NOT NULL, paid_at timestamptz NOT NULL);
INSERT INTO payments
SELECT 'ch_' || (100000 + n), 500 + n * 37 % 9000, 'usd', date_trunc('day', now(), 'UTC') - n * interval '15 seconds'
FROM generate_series(1, 5000) n;

CREATE TABLE settlements AS
SELECT 'txn_' || substr(charge_id, 4) AS balance_transaction_id, paid_at AT TIME ZONE 'UTC' AS created_utc, currency,
    round(amount / 100.0, 2) AS gross, round(0.3 + amount * 0.00029, 2) AS fee, 'charge' AS reporting_category, charge_id AS source_id
FROM payments;
DELETE FROM settlements WHERE source_id = 'ch_100042';
DELETE FROM payments WHERE charge_id = 'ch_101337';
UPDATE payments SET amount = amount + 100 WHERE charge_id = 'ch_104096';
