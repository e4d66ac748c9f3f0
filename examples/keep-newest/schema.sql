CREATE TABLE hook_calls (id bigint PRIMARY KEY, hook_id bigint, called_at timestamptz);
CREATE INDEX ON hook_calls (hook_id, id);
INSERT INTO hook_calls SELECT n, CASE WHEN n <= 5 THEN 1 ELSE 2 END, now() - interval '3 days' FROM generate_series(1, 7) n;
