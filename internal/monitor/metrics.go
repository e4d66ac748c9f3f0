package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nightjar-run/nightjar/internal/run"
)

// Describe lists nothing, which makes this a collector whose metrics are checked as they are collected.
func (m *Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect takes a reading. Labels are job names from the config and words from fixed lists.
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s, err := m.Status(ctx)
	g := gauges(out)
	g.set("database_up", "Whether the status could be read.", oneIf(err == nil), nil)
	if err != nil {
		return
	}
	g.set("oldest_ready_seconds", "Age of the oldest report that is due and unclaimed.", s.OldestReadySeconds, nil)
	g.set("workers", "Workers that are sending or ready to.", float64(s.Workers), nil)
	g.alerts(s.Alerts, "", OldestReady, MailBlocked)
	for _, j := range s.Jobs {
		g.alerts(
			s.Alerts, j.Name, RunMissing, DeadlineAtRisk, RunHeld, DeliveriesFailed, RowsKept, Backlog, DifferencesOpen,
		)
		g.job(j)
		g.lastDate(j)
	}
}

// gauges is where a reading's metrics go.
type gauges chan<- prometheus.Metric

func (g gauges) set(name, help string, value float64, labels prometheus.Labels) {
	description := prometheus.NewDesc("nightjar_"+name, help, nil, labels)
	g <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
}

func (g gauges) alerts(firing []Alert, job string, names ...AlertName) {
	for _, name := range names {
		fires := slices.ContainsFunc(firing, func(a Alert) bool { return a.Name == name && a.Job == job })
		labels := prometheus.Labels{"name": string(name), "nightjar_job": job}
		g.set("alert", "Whether an alert fires.", oneIf(fires), labels)
	}
}

func (g gauges) job(j JobStatus) {
	job := prometheus.Labels{"nightjar_job": j.Name}
	if !j.Retired {
		g.set("next_run_timestamp_seconds", "When the job is next due.", float64(j.NextRun.Unix()), job)
	}
	g.set("waiting", "Whether the job waits for its turn under jobs_at_once.", oneIf(j.Waiting), job)
	g.set("open_differences", "Differences that nobody has resolved.", float64(j.Differences), job)
	newest := slices.IndexFunc(j.Runs, func(r RunStatus) bool { return r.State == run.Finished })
	if newest >= 0 {
		finishedAt := float64(j.Runs[newest].FinishedAt.Unix())
		g.set("last_finish_timestamp_seconds", "When the job's newest finished run ended.", finishedAt, job)
	}
}

func (g gauges) lastDate(j JobStatus) {
	runs := map[string]float64{}
	reports := map[string]float64{}
	rows := map[string]float64{}
	stages := map[string]float64{}
	for state, n := range j.latestStates() {
		runs[string(state)] = float64(n)
	}
	if len(j.Runs) > 0 {
		counts := j.latestCounts()
		kept, _ := counts.Kept()
		rows["kept"] = float64(kept)
		for _, counter := range []run.Counter{run.Candidates, run.Removed, run.Matched, j.Kind.Headline} {
			rows[string(counter)] = float64(counts[counter])
		}
	}
	for _, r := range j.LatestMail() {
		add(reports, map[string]int64{
			"pending": r.Reports.Pending, "sent": r.Reports.Sent, "failed": r.Reports.Failed,
			"uncertain": r.Reports.Uncertain, "cancelled": r.Reports.Cancelled,
		})
	}
	for _, r := range j.LatestRuns() {
		stages["trigger"] = max(stages["trigger"], r.TriggerLagSeconds)
		stages["work"] = max(stages["work"], r.WorkSeconds)
		stages["delivery"] = max(stages["delivery"], r.DeliverySeconds)
	}
	by := func(name, help, label string, values map[string]float64) {
		for word, value := range values {
			g.set(name, help, value, prometheus.Labels{"nightjar_job": j.Name, label: word})
		}
	}
	by("runs", "Runs of the job's last date.", "state", runs)
	by("reports", "Reports of the job's last date.", "state", reports)
	by("rows", "Rows or records of the job's last date.", "outcome", rows)
	by("stage_seconds", "How long each stage of the job's last date took.", "stage", stages)
}

func add(sums map[string]float64, counts map[string]int64) {
	for word, n := range counts {
		sums[word] += float64(n)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
