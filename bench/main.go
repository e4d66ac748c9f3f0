// Command bench times Nightjar's built programs beside the alternatives that a Go team would assemble.
//
// All contenders of a row run in turn within each round, on the same durable servers, each on a fresh copy of the
// same database. The mail server counts what arrives. Results are printed as Markdown.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
)

var (
	rounds = flag.Int("rounds", 3, "rounds of each comparison")
	only   = flag.String(
		"only", "", "run the groups that match: send, distant, fleet, night, csv, stripe, pages, tenfold, idle, wide, "+
			"frequent, lookback, removal, neighbour, export, upgrade, warnings",
	)
	cases  = flag.String("cases", "", "run the cases of the group removal that match")
	who    = flag.String("who", "", "run the contenders that match")
	binDir = flag.String("bin", "../bin", "the folder with Nightjar's programs")
	chart  = flag.String("chart", "", "write a chart of the sending rates to this SVG file")
)

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 2 && os.Args[1] == "peer" {
		runPeer(os.Args[2])
		return
	}
	flag.Parse()
	r := newRig()
	defer r.close()
	for _, g := range []struct {
		name string
		run  func()
	}{
		{"send", r.send}, {"distant", r.distant}, {"fleet", r.fleet}, {"night", r.night}, {"csv", r.csv},
		{"lookback", r.lookback}, {"stripe", r.stripe}, {"removal", r.removal}, {"neighbour", r.neighbour},
		{"idle", r.idle}, {"wide", r.wide}, {"frequent", r.frequent},
		{"export", r.export}, {"upgrade", r.upgrade}, {"warnings", r.warnings},
		{"tenfold", r.tenfold}, {"pages", r.pages},
	} {
		if regexp.MustCompile(*only).MatchString(g.name) {
			g.run()
			r.print()
		}
	}
	if *chart != "" {
		check(os.WriteFile(*chart, []byte(drawChart(r.results)), 0o644))
	}
}

var ctx = context.Background()

// check stops the benchmark, since a figure from a run that went wrong is worth nothing.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// result is one contender's figures for one piece of work.
type result struct {
	work, contender, unit string
	values                []float64
	printed               bool
}

func (r *result) median() float64 { return slices.Sorted(slices.Values(r.values))[len(r.values)/2] }

func (r *rig) note(work, contender, unit string, value float64) {
	log.Printf("%s, %s: %s %s", work, contender, figure(value), unit)
	at := slices.IndexFunc(r.results, func(old *result) bool {
		return old.work == work && old.contender == contender && old.unit == unit
	})
	if at < 0 {
		at = len(r.results)
		r.results = append(r.results, &result{work: work, contender: contender, unit: unit})
	}
	r.results[at].values = append(r.results[at].values, value)
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (r *rig) print() {
	for _, res := range r.results {
		if !res.printed {
			spread := "one run"
			res.printed = true
			if len(res.values) > 1 {
				spread = figure(slices.Min(res.values)) + " to " + figure(slices.Max(res.values))
			}
			fmt.Printf("| %s | %s | %s %s | %s |\n", res.work, res.contender, figure(res.median()), res.unit, spread)
		}
	}
}

// interleave gives each contender a turn in each round, starting with a different one each time.
func interleave(contenders []string, turn func(contender string)) {
	for round := range *rounds {
		for i := range contenders {
			if name := contenders[(i+round)%len(contenders)]; regexp.MustCompile(*who).MatchString(name) {
				turn(name)
			}
		}
	}
}
