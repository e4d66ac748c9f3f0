package app

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/nightjar-run/nightjar/internal/mail"
)

// sentences words each event for a person. $name stands for the event's field of that name. A key may end with a
// field and its value, and is then taken first. An event whose sentence is empty is left out, because the command's
// result says the same.
var sentences = map[string]string{
	"launched":             "The clock has launched $job.",
	"paused":               "$job is paused, so nothing was run.",
	"waiting":              "$job is waiting for its turn, because jobs_at_once others are running.",
	"already_claimed":      "Another process is working on $run$job.",
	"already_ended":        "",
	"started":              "$run has started.",
	"started resumed=true": "$run goes on from where it stopped.",
	"cleanup_finished":     "$run has done its work in the database.",
	"reconcile_finished":   "$run has compared its records.",
	"finished":             "$run has ended, and none of its reports is pending.",
	"run_interrupted":      "$run was interrupted, and will try again",
	"database_away":        "The database does not answer, and will be tried again",

	"page_failed":              "Page $page of $run has failed",
	"lease_expired class=page": "Page $page of $run was taken over from $holder, whose lease had expired.",
	"commit_refused":           "A page was not committed, because it had been cancelled or taken over.",
	"finalization_refused":     "$run was not finalized here, because another process had taken it over.",
	"manifest_conflict":        "An external worker's request was refused",

	"worker_started": "The worker $holder is ready to send.",
	"report_sent":    "Reports are going out.",
	"report_not_sent": "Report $delivery was not sent ($class). " +
		"`nightjar deliveries show $delivery` has the reply.",
	"mail_paused":           "Sending has paused, and will be tried again: $class.",
	"lease_expired":         "A worker has gone silent, so its reports are due again.",
	"republished":           "Reports that the broker had lost or nobody had claimed were published again.",
	"message_dead_lettered": "A message that is not one of Nightjar's went to the dead-letter queue.",
	"source_lost":           "The worker has lost its source of reports, and will connect again",
	"worker_interrupted":    "The worker has lost the database, and will connect again",
	"commit_failed":         "The outcomes of some reports could not be recorded yet",

	"serve_failed":   "The server has stopped",
	"request_failed": "A request could not be answered",
	"action_failed":  "An action from the dashboard has failed",
}

// sentenceLog is a log that writes each event as a sentence.
type sentenceLog struct {
	zapcore.LevelEnabler
	out    io.Writer
	fields []zapcore.Field
}

func (l sentenceLog) With(fields []zapcore.Field) zapcore.Core {
	l.fields = slices.Concat(l.fields, fields)
	return l
}

func (l sentenceLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, l)
}

func (sentenceLog) Sync() error { return nil }

func (l sentenceLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	values := textsOf(slices.Concat(l.fields, fields))
	sentence := os.Expand(sentenceFor(entry.Message, values), func(name string) string { return values[name] })
	repeats := values["repeats"]
	isWarning := entry.Level > zapcore.InfoLevel
	if sentence == "" || repeats != "" && !isWarning {
		return nil
	}
	if cause := values["error"]; cause != "" {
		sentence = strings.TrimSuffix(sentence, ".") + ": " + cause
	}
	if !strings.HasSuffix(sentence, ".") {
		sentence += "."
	}
	if isWarning {
		sentence = "Warning: " + sentence
	}
	if repeats != "" && repeats != "1" {
		sentence += " That has happened " + repeats + " more times."
	}
	// The line is wiped first, because it may show progress.
	_, err := fmt.Fprintf(l.out, "\r\x1b[K%s %s\n", entry.Time.Format(time.TimeOnly), mail.OneLine(sentence, 2000))
	return err
}

func textsOf(fields []zapcore.Field) map[string]string {
	encoded := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoded)
	}
	texts := map[string]string{}
	for name, value := range encoded.Fields {
		texts[name] = fmt.Sprint(value)
	}
	return texts
}

func sentenceFor(event string, values map[string]string) string {
	for name, value := range values {
		if sentence, found := sentences[event+" "+name+"="+value]; found {
			return sentence
		}
	}
	if sentence, found := sentences[event]; found {
		return sentence
	}
	// The events that are left are those of the background tasks.
	return "The task \"" + strings.TrimSuffix(event, "_failed") + "\" has failed, and will be tried again"
}
