SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = $1
