package cleanup_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/nightjar-run/nightjar/internal/cleanup"
	"github.com/nightjar-run/nightjar/internal/run"
)

func TestADraftFitsItsTableAndKeepsCopies(t *testing.T) {
	for name, c := range map[string]struct{ script, suggests string }{
		"no key":         {keyless, "it has no key"},
		"a unique index": {keyless + "ALTER TABLE t ADD id serial UNIQUE", "its key is (id integer)"},
		"inheritance":    {keyless + "CREATE TABLE heir () INHERITS (t)", "it has no key"},
		"partitions":     {months, "# drop_partitions = true"},
		"children":       {users, `# children = ["documents(owner_id)", "versions"]`},
	} {
		t.Run(name, func(t *testing.T) {
			f := onTable(t, c.script, "")
			draft, err := cleanup.Draft(t.Context(), f.Pool, "t")
			f.Must(err)
			for _, want := range []string{c.suggests, `where = "expires_at < @cutoff"`, "\nundo = \"7d\""} {
				if !strings.Contains(draft, want) {
					t.Errorf("the draft lacks %q:\n%s", want, draft)
				}
			}
		})
	}
}

func TestTheDoctorSuggestsDrops(t *testing.T) {
	f := onTable(t, months, "")
	findings, err := f.job.Check(t.Context(), f.Pool, run.Checkup{Now: now})
	if err != nil || !strings.Contains(fmt.Sprint(findings), "write drop_partitions = true") {
		t.Errorf("the findings are %v, with the error %v", findings, err)
	}
}

func TestSettingsThatUndoOrADropCannotHonourAreRefused(t *testing.T) {
	const (
		before   = "before = ['SELECT 1']"
		teardown = "teardown = { url = 'https://example.com/', secret_env = 'SECRET' }"
	)
	for settings, want := range map[string]string{
		withUndo + before:            "cannot take back the effects of `before`",
		withUndo + teardown:          "cannot take back the effects of `teardown`",
		drops + before:               "a drop would skip `before`",
		drops + teardown:             "a drop would skip `teardown`",
		drops + withUndo:             "a drop would skip `undo`",
		drops + "set = 'n = 1'":      "a drop would skip `set`",
		drops + "warn_before = '3d'": "a drop would skip `warn_before`",
	} {
		config := cleanup.DefaultConfig()
		if err := toml.Unmarshal([]byte(rule+settings), config); err != nil {
			t.Fatal(err)
		}
		if _, err := cleanup.NewJob("previews", *config, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", settings, err, want)
		}
	}
}
