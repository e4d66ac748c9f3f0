-- This says whether a streaming replica is further behind than $1.
SELECT EXISTS (SELECT FROM pg_stat_replication WHERE replay_lag > $1 AND replay_lsn < sent_lsn)
