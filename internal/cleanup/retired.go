package cleanup

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/nightjar-run/nightjar/internal/delivery"
	"github.com/nightjar-run/nightjar/internal/report"
	"github.com/nightjar-run/nightjar/internal/run"
)

// wording is what a run keeps of its job's settings, so that its reports can be written without them.
type wording struct {
	Verb     string          `json:"verb,omitempty"`
	Template report.Template `json:"template,omitzero"`
}

func wordingOf(c Config) wording {
	if !c.Set.Empty() {
		c.Verb = cmp.Or(c.Verb, "updated")
	}
	return wording{Verb: c.Verb, Template: c.Template}
}

// Retired returns the job of a run whose name is no longer in the config. It has no SQL, so all that it can do is to
// report what a cancelled run has removed.
func Retired(r run.Run, mail *delivery.Config) (*Job, error) {
	var stored wording
	if err := json.Unmarshal(r.Wording, &stored); err != nil {
		return nil, fmt.Errorf("reading the wording of %s: %w", r.Key, err)
	}
	j := &Job{Config: *DefaultConfig(), mail: mail, retired: true}
	j.Verb = cmp.Or(stored.Verb, "removed")
	j.Template = stored.Template.Or(report.Default(report.KindReport)).WithStranded()
	j.spec = run.Spec{Kind: run.Cleanup, Name: r.Job, Settings: j.Settings, Rule: r.Rule, Workers: 1}
	return j, nil
}
