package cleanup

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/postgres"
)

// localZones returns the time zones other than UTC in which the application's sessions may run: the database's own
// setting, and the zone that this connection started in.
const localZones = `
	SELECT DISTINCT zone FROM (
		SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'
		UNION ALL
		SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) AS setting
		WHERE setrole = 0 AND setting ILIKE 'timezone=%'
			AND setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database())
	) AS settings (zone)
	WHERE zone !~* '^(Etc/)?(UTC|UCT|GMT0?|Universal|Zulu|Greenwich)$' ORDER BY 1`

// mayReadZoneless tells from the words of a rule ($2) whether it may read a time that has no zone: a column of the
// table $1 or of a relation that it names, or anything inside a function of the application's. A timestamp column is
// harmless if AT TIME ZONE follows each mention of it, so only the words without that ($3) count for those.
const mayReadZoneless = `
	SELECT EXISTS (
		SELECT FROM pg_class c
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		JOIN pg_type y ON y.oid = a.atttypid
		WHERE (c.oid = $1 OR c.relname = ANY($2::text[])) AND a.attname = ANY($2::text[])
			AND CASE coalesce(nullif(y.typbasetype, 0), y.oid)
				WHEN 'timestamp'::regtype THEN a.attname = ANY($3::text[])
				ELSE coalesce(nullif(y.typbasetype, 0), y.oid) = ANY(
					'{date, tsrange, daterange, tsmultirange, datemultirange, timestamp[], date[]}'::regtype[]::oid[])
			END
	) OR EXISTS (
		SELECT FROM pg_proc WHERE proname = ANY($2::text[]) AND pronamespace <> 'pg_catalog'::regnamespace
	) OR 'timestamp' = ANY($3::text[])`

// otherZones returns the zones in which a row must match the rule as well as in UTC. Applications store either UTC
// or the database's local time in a column that has no zone, and under neither reading may a row go early.
func otherZones(ctx context.Context, tx pgx.Tx, t *table, where postgres.Fragment) ([]string, error) {
	rows, _ := tx.Query(ctx, localZones)
	zones, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(zones) == 0 {
		return nil, err
	}
	words := where.Tokens()
	var zoneless bool
	err = tx.QueryRow(ctx, mayReadZoneless, t.oid, words, withoutNamedZone(words)).Scan(&zoneless)
	if err != nil || !zoneless {
		return nil, err
	}
	return zones, nil
}

// withoutNamedZone leaves out each word that is followed by AT TIME ZONE.
func withoutNamedZone(words []string) []string {
	var bare []string
	for i, word := range words {
		following := words[i+1 : min(i+4, len(words))]
		if !slices.Equal(following, []string{"at", "time", "zone"}) {
			bare = append(bare, word)
		}
	}
	return bare
}

// alsoInZone returns a condition that is true if rule is true both in UTC and in the zone. CASE evaluates its arms
// in order, so the zone is switched for the second reading alone, and everything else in the statement stays in UTC.
func alsoInZone(rule, zone string) string {
	return fmt.Sprintf(`CASE
		WHEN %[1]s IS NOT TRUE THEN false
		WHEN set_config('TimeZone', %[2]s, true) IS NULL THEN false
		WHEN %[1]s THEN set_config('TimeZone', 'UTC', true) IS NOT NULL
		ELSE set_config('TimeZone', 'UTC', true) IS NULL END`, rule, postgres.Literal(zone))
}
