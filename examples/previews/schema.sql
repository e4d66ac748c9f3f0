CREATE TABLE accounts (id bigint PRIMARY KEY, email text);
INSERT INTO accounts VALUES (1, 'one@example.com'), (2, 'two@example.com');

CREATE TABLE previews (id bigint PRIMARY KEY, account_id bigint REFERENCES accounts, name text, pinned boolean, expires_at timestamptz);
INSERT INTO previews VALUES
    (1, 1, 'fix-checkout', false, now() - interval '3 days'),
    (2, 1, 'launch-demo', true, now() - interval '3 days'),
    (3, 2, 'dark-mode', false, now() + interval '1 day'),
    (4, 2, 'search-v2', false, now() + interval '30 days');
