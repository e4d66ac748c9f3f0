package cleanup

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/nightjar-run/nightjar/internal/cleanup/family"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

//go:embed sql/local_zones.sql
var localZonesSQL string

//go:embed sql/may_read_zoneless.sql
var mayReadZonelessSQL string

// otherZones returns the zones in which a row must match the rule as well as in UTC. Applications store either UTC
// or the database's local time in a column that has no zone, and under neither reading may a row go early.
func otherZones(ctx context.Context, tx pgx.Tx, t *family.Table, where postgres.Fragment) ([]string, error) {
	rows, _ := tx.Query(ctx, localZonesSQL)
	zones, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(zones) == 0 {
		return nil, err
	}
	words := where.Tokens()
	var zoneless bool
	err = tx.QueryRow(ctx, mayReadZonelessSQL, t.OID, words, withoutNamedZone(words)).Scan(&zoneless)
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
