-- The migration library makes this table, so the query compiler does not know it.
SELECT coalesce(max(version_id), 0) FROM nightjar.migrations
