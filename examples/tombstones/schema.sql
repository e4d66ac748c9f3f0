CREATE TABLE feeds (id bigint PRIMARY KEY, entries bigint);
CREATE TABLE entries (id bigint PRIMARY KEY, feed_id bigint REFERENCES feeds, hash text, starred boolean, published_at timestamptz);
CREATE TABLE tombstones (feed_id bigint, hash text, PRIMARY KEY (feed_id, hash));
INSERT INTO feeds VALUES (1, 3);
INSERT INTO entries VALUES
    (1, 1, 'a', false, now() - interval '100 days'), (2, 1, 'b', true, now() - interval '100 days'), (3, 1, 'c', false, now());
