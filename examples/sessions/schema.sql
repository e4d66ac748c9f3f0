CREATE TABLE sessions (token text PRIMARY KEY, data text, expires_at timestamptz);
INSERT INTO sessions VALUES ('old-token', '{}', now() - interval '3 days'), ('live-token', '{}', now() + interval '1 day');
