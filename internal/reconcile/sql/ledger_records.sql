-- This gives the records of one reading of the ledger, $1.
SELECT unnest(keys), unnest(amounts), unnest(times) FROM nightjar.chunks WHERE source_id = $1
