CREATE TABLE events (id bigint, at timestamptz, payload jsonb, PRIMARY KEY (id, at)) PARTITION BY RANGE (id);
CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (3);
CREATE TABLE events_high PARTITION OF events DEFAULT;
CREATE TABLE events_archive (LIKE events);
INSERT INTO events VALUES (1, now() - interval '2 years', '{}'), (2, now(), '{}'), (3, now() - interval '2 years', '{}'), (4, now(), '{}');
