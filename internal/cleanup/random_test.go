package cleanup_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/postgres/pgtest"
	"github.com/nightjar-run/nightjar/internal/run"
)

var seeds = flag.Int("seeds", 24, "how many random schemas to try")

// randomSchema is a table t of 600 rows, about half of which have expired, and a job on it.
type randomSchema struct {
	script, settings string
	// taken lists the tables whose rows go with t's. Each has one row for each of those, with the same id.
	taken []string
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

func newRandomSchema(random *rand.Rand) (s randomSchema) {
	const columns = "id int NOT NULL, parent int, account int, touched int DEFAULT 0, expires_at timestamptz NOT NULL"
	s.settings = reports + fmt.Sprintf("batch_size = %s\nworkers = %s\n", pick(random, "20", "90", "5000"),
		pick(random, "1", "2", "4"))
	s.settings += pick(random, "", `where = "expires_at < @cutoff AND id NOT IN (SELECT -account FROM owners)"`) + "\n"
	hasKey := random.IntN(3) > 0
	layout := pick(random, "plain", "hash", "range", "inherited")
	switch {
	case layout == "range" && !hasKey:
		s.script = "CREATE TABLE t (" + columns + `) PARTITION BY RANGE (expires_at);
			CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2026-12-01');
			CREATE TABLE t2 PARTITION OF t DEFAULT;`
		if !strings.Contains(s.settings, "where") {
			s.settings += drops
		}
	case layout == "inherited" && !hasKey:
		s.script = "CREATE TABLE t (" + columns + `); CREATE TABLE t1 () INHERITS (t);
			CREATE RULE route AS ON INSERT TO t WHERE new.id % 2 = 1 DO INSTEAD INSERT INTO t1 VALUES (new.*);`
	case layout == "plain":
		s.script = "CREATE TABLE t (" + columns + ");"
	default:
		s.script = "CREATE TABLE t (" + columns + `) PARTITION BY HASH (id);
			CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
			CREATE TABLE t2 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);`
	}
	s.script += fmt.Sprintf(`SELECT setseed(%f); CREATE TABLE original AS
		SELECT n AS id, CASE WHEN random() < 0.4 AND n > 1 THEN 1 + floor(random() * (n - 1))::int END AS parent,
			n %% 3 + 1 AS account, 0 AS touched, OLD + floor(random() * 120 - 60) * interval '1 day' AS expires_at
		FROM generate_series(1, 600) n ORDER BY random();
		INSERT INTO t SELECT * FROM original; CREATE TABLE renewed (id int); CREATE TABLE holds (t_id int);`,
		random.Float64())
	s.addKeys(random, hasKey)
	return s
}

func (s *randomSchema) addKeys(random *rand.Rand, hasKey bool) {
	ownKey := pick(random, "", "CASCADE", "NO ACTION")
	if !hasKey || ownKey == "" {
		s.script += "UPDATE t SET parent = NULL; UPDATE original SET parent = NULL;"
	}
	if !hasKey {
		return
	}
	s.script += "ALTER TABLE t ADD " + pick(random, "PRIMARY KEY", "UNIQUE") + ` (id);
		ALTER TABLE holds ADD FOREIGN KEY (t_id) REFERENCES t (id);
		INSERT INTO holds SELECT id FROM t WHERE id % 97 = 0;`
	if ownKey != "" {
		s.script += "CREATE INDEX ON t (parent); ALTER TABLE t ADD FOREIGN KEY (parent) REFERENCES t (id) ON DELETE " +
			ownKey + ";"
	}
	lists := map[string][]string{}
	parent := "t"
	for _, name := range []string{"child", "grandchild"}[:random.IntN(3)] {
		action := pick(random, "CASCADE", "NO ACTION")
		s.script += fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY REFERENCES %s (id) ON DELETE %s);
			INSERT INTO %[1]s SELECT id FROM t;`, name, parent, action)
		lists[action] = append(lists[action], `"`+name+`"`)
		s.taken = append(s.taken, name)
		parent = name
	}
	s.settings += fmt.Sprintf("cascades = [%s]\nchildren = [%s]\n",
		strings.Join(lists["CASCADE"], ", "), strings.Join(lists["NO ACTION"], ", "))
}

// disturbance is something that an application or its administrator might do during a run.
func disturbance(random *rand.Rand, n int) string {
	some := fmt.Sprintf("id %% 50 = %d", random.IntN(50))
	return pick(random,
		"WITH kept AS (UPDATE t SET expires_at = "+fresh+" WHERE "+some+" RETURNING id) INSERT INTO renewed TABLE kept",
		"UPDATE t SET touched = touched + 1 WHERE "+some,
		"VACUUM t",
		"VACUUM FULL t",
		fmt.Sprintf("ALTER TABLE t ADD extra%d int DEFAULT 1", n),
		fmt.Sprintf("CREATE INDEX index%d ON t (touched)", n))
}

// mustStay lists the rows that plain SQL would leave: those that do not match, or that such a row or a hold refers to.
const mustStay = `WITH RECURSIVE staying AS (
		SELECT id, parent FROM original
		WHERE expires_at >= '2027-01-02 02:00Z' OR id IN (TABLE renewed) OR id IN (TABLE holds)
		UNION SELECT o.id, o.parent FROM original o JOIN staying ON o.id = staying.parent)
	SELECT id FROM staying`

func TestRandomSchemasUnderRandomDisturbances(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 15))
			schema := newRandomSchema(random)
			f := onTable(t, schema.script, schema.settings)
			t.Log(schema.script, schema.settings)

			// Each disturbance begins as a page ends, and so meets the next one.
			pages := make(chan struct{}, 12)
			var disturber sync.WaitGroup
			disturber.Go(func() {
				for n := range cap(pages) {
					if _, open := <-pages; open {
						f.disturb(disturbance(random, n))
					}
				}
			})
			err := f.launch(now, func() {
				select {
				case pages <- struct{}{}:
				default:
				}
			})
			close(pages)
			disturber.Wait()
			if failure.Is(err, failure.Wait) { // The run has stood aside for a migration, and the next launch goes on.
				err = f.launch(now, nil)
			}
			f.Must(err)
			f.expectTruth(schema)

			// Rows that moved twice are left to the next run.
			f.Must(f.launchWith(f.runner(), run.Request{Again: true}, now))
			f.expectTruth(schema)
			f.Expect("SELECT count(*) FROM t WHERE id NOT IN ("+mustStay+")", "0")
		})
	}
}

// disturb runs a statement under another name than Nightjar's. It must not fail, as by losing a deadlock.
func (f fixture) disturb(statement string) {
	conn, err := f.Connect()
	if err == nil {
		_, err = conn.Exec(f.t.Context(), statement)
		_ = conn.Close(f.t.Context())
	}
	if err != nil {
		f.t.Errorf("%s: %v", statement, err)
	}
}

// expectTruth checks that nothing has gone that had to stay, and that all that went was counted and reported.
func (f fixture) expectTruth(schema randomSchema) {
	f.t.Helper()
	f.Expect("SELECT count(*) FROM ("+mustStay+") staying WHERE id NOT IN (SELECT id FROM t)", "0")
	gone, err := pgtest.Text(f.t.Context(), f.Pool, "SELECT 600 - count(*) FROM t")
	f.Must(err)
	f.Expect("SELECT sum((counts->'removed')::int) FROM nightjar.runs", gone)
	for _, name := range schema.taken {
		f.Expect("SELECT count(*) FROM t FULL JOIN "+name+" c USING (id) WHERE t.id IS NULL OR c.id IS NULL", "0")
		f.Expect("SELECT coalesce(sum((counts->'table:public."+name+"')::int), 0) FROM nightjar.runs", gone)
	}
	f.Expect(`SELECT (SELECT count(*) FROM original WHERE account = 1) - (SELECT count(*) FROM t WHERE account = 1)
		- (SELECT coalesce(sum(removed), 0) `+firstAccountsReports+")", "0")
}
