package cleanup_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// awkwardValues has, for each type, values that a careless copy would change.
var awkwardValues = [][]string{
	{"text", ``, `NULL`, ` a,"b"\(c) `, "é\n\t😀"},
	{"char(3)", `a`, `   `},
	{"name", `x y`},
	{`"char"`, `\`},
	{"bytea", `\x00ff`, ``},
	{"bool", `t`},
	{"bigint", `-9223372036854775808`},
	{"float8", `-0`, `NaN`, `-Infinity`, `0.1`, `5e-324`, `1.7976931348623157e308`},
	{"real", `16777217`, `1.1754944e-38`},
	{"numeric", `1.500`, `NaN`, `1e-300`, `Infinity`},
	{"money", `-12.34`},
	{"json", `null`, `{"b": 1,  "a": 1, "a": -0.0}`},
	{"jsonb", `null`, `{"a": [1.10]}`},
	{"jsonpath", `$.a[*] ? (@ > 1)`},
	{"int[]", `[-2:-1]={1,NULL}`, `{}`, `{{1},{2}}`},
	{"text[]", `{"NULL",NULL,""}`},
	{"timestamptz", `infinity`, `0044-03-15 12:00:00.000001+02 BC`},
	{"timestamp", `-infinity`, `2027-03-28 02:30`},
	{"date", `5874897-12-31`},
	{"timetz", `24:00+14`},
	{"time", `23:59:59.999999`},
	{"interval", `-1 year +2 days -00:00:00.000001`, `25 hours`},
	{"tstzrange", `empty`, `(,2027-01-01]`},
	{"int4multirange", `{[1,3),[5,)}`},
	{"uuid", `a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11`},
	{"inet", `::ffff:192.0.2.1/120`},
	{"cidr", `192.0.2.0/24`},
	{"macaddr8", `08:00:2b:01:02:03:04:05`},
	{"bit(3)", `010`},
	{"varbit", ``, `0010`},
	{"point", `(0.1,-0)`},
	{"box[]", `{(1,1),(0,0);(2,2),(1,1)}`},
	{"path", `[(0,0),(1,1)]`},
	{"polygon", `((0,0),(1,1),(1,0))`},
	{"circle", `<(0,0),0.3>`},
	{"line", `{1,-1,0.1}`},
	{"lseg", `[(0,0),(1,0.1)]`},
	{"tsvector", `'a b':1A c`},
	{"tsquery", `a <2> !b:*`},
	{"pg_lsn", `16/B374D848`},
	{"regclass", `pg_class`},
	{"xid8", `18446744073709551615`},
	{"mood", `so, so`},
	{"pair", `(,)`, `("",1)`},
	{"positive", `1`},
}

const ownTypes = `CREATE TYPE mood AS ENUM ('so, so'); CREATE TYPE pair AS (a text, b int);
	CREATE DOMAIN positive AS int CHECK (VALUE > 0);`

// addAwkwardColumns gives a table some columns of random types, each with all its values and with nulls.
func addAwkwardColumns(random *rand.Rand, table string) (script string) {
	for n, at := range random.Perm(len(awkwardValues))[:12] {
		kind := awkwardValues[at][0]
		values := awkwardValues[at][1:]
		script += fmt.Sprintf(`ALTER TABLE %s ADD "Odd %d" %s;`, table, n, kind)
		for i, value := range values {
			script += fmt.Sprintf(`UPDATE %s SET "Odd %d" = '%s' WHERE id %% %d = %d;`,
				table, n, strings.ReplaceAll(value, "'", "''"), len(values)+1, i)
		}
	}
	return script
}

func TestCleaningAndRestoringLeavesEveryTableAsItWas(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 16))
			schema := newRandomSchema(random)
			script := schema.script + ownTypes
			for _, table := range append(schema.taken, "t") {
				script += addAwkwardColumns(random, table)
			}
			if strings.Contains(script, "INHERITS") {
				script += "DROP RULE route ON t; ALTER TABLE t1 ADD own serial;"
			}
			settings := "undo = '1d'\n" + strings.Replace(schema.settings, drops, "", 1)
			if strings.Contains(settings, "cascades = [") {
				script += `CREATE TABLE links (id int PRIMARY KEY, a int REFERENCES t (id) ON DELETE SET NULL,
					b int REFERENCES t (id) ON DELETE SET NULL); INSERT INTO links SELECT id, id, 601 - id FROM t;`
				settings = strings.Replace(settings, "cascades = [", `cascades = ["links", `, 1)
				settings += pick(random, "", "", `set = "expires_at = '2031-01-01', touched = id"`)
			}
			if strings.Contains(settings, "set = ") {
				settings = strings.Replace(settings, "children = ", "# children = ", 1)
			}
			f := onTable(t, script, settings)
			t.Log(schema.script, settings)

			before := f.contents()
			f.Must(f.launch(now, nil))
			f.Must(f.launch(now.AddDate(0, 0, 9), nil))
			f.Expect("SELECT bool_and((counts->'removed')::int > 0) FROM nightjar.runs WHERE state <> 'skipped'", "t")
			if !strings.Contains(script, "FOREIGN KEY (parent)") { // Otherwise one account's rows wait for another's.
				f.expectNotes(f.restore("2").LeftOut)
			}
			result := f.restore()
			f.expectNotes(result.LeftOut)
			f.expectNotes(result.Differing)
			f.expectContents(before)
		})
	}
}
