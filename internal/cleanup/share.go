package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nightjar-run/nightjar/internal/report"
)

// Introduce tells the jobs of one config about each other, so that they can share their mails. It refuses jobs that
// name the same report and could not share it.
func Introduce(jobs []*Job) error {
	for _, j := range jobs {
		j.all = jobs
		if j.Recipients.Empty() {
			continue
		}
		j.sharers = slices.DeleteFunc(slices.Clone(jobs), func(other *Job) bool {
			return other.Report != j.Report || other.Recipients.Empty()
		})
		if err := j.checkSharers(); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) checkSharers() error {
	for _, other := range j.sharers[:slices.Index(j.sharers, j)] {
		setting, fault := "", "must be the same as in"
		switch {
		case j.Zone.String() != other.Zone.String():
			setting = "timezone"
		case fmt.Sprint(j.SendAt) != fmt.Sprint(other.SendAt):
			setting = "send_at"
		case j.audience() != other.audience():
			setting = "recipients"
		case j.Template != report.Template{} && other.Template != report.Template{}:
			setting = "template"
			fault = "cannot be set as well as in"
		default:
			continue
		}
		return j.spec.Wrong(setting, "%s %s, since both jobs are in the report %q", fault, other.spec.Table(), j.Report)
	}
	return nil
}

// audience is the recipients query, however its lines are broken.
func (j *Job) audience() string {
	return strings.Join(strings.Fields(j.Recipients.String()), " ")
}
