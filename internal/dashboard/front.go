package dashboard

import (
	"context"

	"github.com/nightjar-run/nightjar/internal/monitor"
)

// item is an alert or a note, with the page on which it is dealt with.
type item struct {
	// ID stays the same while the page is updated.
	ID, Name, Text string
	// Advice is for what cannot be settled here.
	Advice         string
	Link, LinkText string
}

type frontData struct {
	*monitor.Status
	AlertItems, NoteItems []item
}

func (s *Dashboard) frontPage(ctx context.Context, v *visit) (d frontData, err error) {
	v.Title = "Tonight"
	d.Status, err = v.monitor.Status(ctx)
	if err != nil {
		return d, err
	}
	for _, alert := range d.Alerts {
		d.AlertItems = append(d.AlertItems, alertItem(alert))
	}
	for _, note := range d.Notes {
		d.NoteItems = append(d.NoteItems, noteItem(note))
	}
	return d, nil
}

func alertItem(a monitor.Alert) item {
	i := item{ID: string(a.Name) + "-" + a.Job, Name: words(a.Name), Text: a.Summary}
	switch {
	case a.Name == monitor.DeliveriesFailed:
		i.Link = link("/reports", "job", a.Job)
		i.LinkText = "See the reports"
	case a.Name == monitor.DifferencesOpen:
		i.Link = link("/differences", "job", a.Job)
		i.LinkText = "See the differences"
	case a.Name == monitor.RunHeld:
		i.Link = runLink(a.Run)
		i.LinkText = "Review the run"
	case a.Run != "":
		i.Advice = a.Action
		i.Link = runLink(a.Run)
		i.LinkText = "See the run"
	case a.Job != "":
		i.Advice = a.Action
		i.Link = jobLink(a.Job)
		i.LinkText = "See the job"
	default:
		i.Advice = a.Action
		i.Link = link("/reports", "state", "pending")
		i.LinkText = "See the pending reports"
	}
	return i
}

func noteItem(n monitor.Note) item {
	i := item{Text: n.Text, Link: jobLink(n.Job), LinkText: "See the job"}
	switch {
	case n.Payments:
		i.Link = link("/differences", "status", "waiting", "job", n.Job)
		i.LinkText = "See the payments"
	case n.Run != "":
		i.Link = runLink(n.Run)
		i.LinkText = "See the run"
	}
	return i
}
