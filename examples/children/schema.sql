CREATE TABLE accounts (id bigint PRIMARY KEY, email text);
INSERT INTO accounts VALUES (1, 'one@example.com'), (2, 'two@example.com');

CREATE TABLE builds (id bigint PRIMARY KEY, account_id bigint, title text, expires_at timestamptz);
CREATE TABLE artifacts (build_id bigint REFERENCES builds, path text PRIMARY KEY);
CREATE TABLE releases (build_id bigint PRIMARY KEY REFERENCES builds);
CREATE TABLE files_to_delete (path text PRIMARY KEY);
INSERT INTO builds VALUES
    (1, 1, 'nightly 41', now() - interval '3 days'), (2, 1, 'version 2.0', now() - interval '3 days'), (3, 2, 'nightly 42', now() + interval '1 day');
INSERT INTO artifacts VALUES (1, '1/app.zip'), (2, '2/app.zip'), (3, '3/app.zip');
INSERT INTO releases VALUES (2);
