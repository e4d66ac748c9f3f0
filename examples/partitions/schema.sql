CREATE TABLE requests (path text, received_at timestamptz NOT NULL) PARTITION BY RANGE (received_at);
CREATE TABLE requests_2020_01 PARTITION OF requests FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
CREATE TABLE requests_later PARTITION OF requests FOR VALUES FROM ('2020-02-01') TO (MAXVALUE);
INSERT INTO requests VALUES ('/dropped', '2020-01-15'), ('/deleted', '2020-02-15'), ('/recent', now());
