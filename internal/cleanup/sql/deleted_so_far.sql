-- This says how many rows this connection has lately deleted from each of the tables $1.
SELECT member, pg_stat_get_xact_tuples_deleted(member) FROM unnest($1::oid[]) AS member
