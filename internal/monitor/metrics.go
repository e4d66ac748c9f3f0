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
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nightjar_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s, err := m.Status(ctx)
	if gauge("database_up", "Whether the status could be read.", oneIf(err == nil), nil); err != nil {
		return
	}
	gauge("oldest_ready_seconds", "Age of the oldest report that is due and unclaimed.", s.OldestReadySeconds, nil)
	gauge("workers", "Workers that are sending or ready to.", float64(s.Workers), nil)
	alert := func(name AlertName, job string) {
		firing := slices.ContainsFunc(s.Alerts, func(a Alert) bool { return a.Name == name && a.Job == job })
		gauge("alert", "Whether an alert fires.", oneIf(firing), prometheus.Labels{"name": string(name), "nightjar_job": job})
	}
	alert(OldestReady, "")
	alert(MailBlocked, "")
	for _, j := range s.Jobs {
		for _, name := range []AlertName{RunMissing, DeadlineAtRisk, RunHeld, DeliveriesFailed, RowsKept, DifferencesOpen} {
			alert(name, j.Name)
		}
		by := func(name, help, label string, values map[string]float64) {
			for word, value := range values {
				gauge(name, help, value, prometheus.Labels{"nightjar_job": j.Name, label: word})
			}
		}
		job := prometheus.Labels{"nightjar_job": j.Name}
		if !j.Retired {
			gauge("next_run_timestamp_seconds", "When the job is next due.", float64(j.NextRun.Unix()), job)
		}
		gauge("open_differences", "Differences that nobody has resolved.", float64(j.Differences), job)
		if at := slices.IndexFunc(j.Runs, func(r RunStatus) bool { return r.State == run.Finished }); at >= 0 {
			gauge("last_finish_timestamp_seconds", "When the job's newest finished run ended.", float64(j.Runs[at].FinishedAt.Unix()), job)
		}
		runs, reports, rows, stages := map[string]float64{}, map[string]float64{}, map[string]float64{}, map[string]float64{}
		for _, r := range j.Tonight() {
			runs[string(r.State)]++
			kept, _ := r.Counts.Kept()
			add(rows, map[string]int64{"candidates": r.Counts[run.Candidates], "removed": r.Counts[run.Removed], "kept": kept, "matched": r.Counts[run.Matched]})
			add(reports, map[string]int64{
				"pending": r.Reports.Pending, "sent": r.Reports.Sent, "failed": r.Reports.Failed,
				"uncertain": r.Reports.Uncertain, "cancelled": r.Reports.Cancelled,
			})
			for stage, took := range map[string]float64{"trigger": r.TriggerLagSeconds, "work": r.WorkSeconds, "delivery": r.DeliverySeconds} {
				stages[stage] = max(stages[stage], took)
			}
		}
		by("runs", "Runs of the job's last date.", "state", runs)
		by("reports", "Reports of the job's last date.", "state", reports)
		by("rows", "Rows or records of the job's last date.", "outcome", rows)
		by("stage_seconds", "How long each stage of the job's last date took.", "stage", stages)
	}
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
