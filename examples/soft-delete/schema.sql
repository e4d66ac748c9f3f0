CREATE TABLE accounts (id bigint PRIMARY KEY, email text);
INSERT INTO accounts VALUES (1, 'one@example.com'), (2, 'two@example.com');

CREATE TABLE drafts (id bigint PRIMARY KEY, account_id bigint, title text, updated_at timestamptz, deleted_at timestamptz);
CREATE TABLE comments (id bigint PRIMARY KEY, draft_id bigint REFERENCES drafts ON DELETE CASCADE);
INSERT INTO drafts VALUES
    (1, 1, 'Launch plan', now() - interval '200 days', NULL),
    (2, 2, 'Old notes', now() - interval '300 days', now() - interval '40 days'),
    (3, 2, 'Roadmap', now(), NULL);
INSERT INTO comments VALUES (1, 1), (2, 2);
