-- This names what a drop of a partition would skip, for the table $1 whose members are $2.
SELECT format('the trigger %I on %s', tgname, tgrelid::regclass) FROM pg_trigger
WHERE tgrelid = ANY($2::oid[]) AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 8 <> 0
    AND (tgparentid = 0 OR tgrelid = $1)
UNION ALL
SELECT format('the rule %I on %s', rulename, ev_class::regclass) FROM pg_rewrite
WHERE ev_class = ANY($2::oid[]) AND ev_type = '4' AND ev_enabled <> 'D'
UNION ALL
SELECT format('the foreign key %I of %s', c.conname, c.conrelid::regclass) FROM pg_constraint c
WHERE c.contype = 'f' AND c.confrelid = ANY($2::oid[])
    AND NOT EXISTS (SELECT FROM pg_constraint p WHERE p.oid = c.conparentid AND p.confrelid = ANY($2::oid[]))
UNION ALL
SELECT format('the publication %I', p.pubname) FROM pg_publication p
WHERE p.puballtables OR EXISTS (
    SELECT FROM pg_class m
    WHERE m.oid = ANY($2::oid[] || ARRAY(SELECT relid::oid FROM pg_partition_ancestors($1::oid))) AND (
        EXISTS (SELECT FROM pg_publication_rel r WHERE r.prpubid = p.oid AND r.prrelid = m.oid) OR
        EXISTS (SELECT FROM pg_publication_namespace n WHERE n.pnpubid = p.oid AND n.pnnspid = m.relnamespace)))
