package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tenfold runs the night at the usual size and at ten times it, and then reads the state that the large one left.
func (r *rig) tenfold() {
	for _, accounts := range []int{usual, 10 * usual} {
		work := fmt.Sprintf("The whole night, %dM rows removed", accounts/usual)
		t := r.trial(r.items(usualShape(accounts)), 0)
		t.configure(32, "", "")
		worker := t.start("delivery-worker")
		started := time.Now()
		runner := t.start("cleanup", "items")
		workerMemory := worker.watchMemory()
		runnerMemory := runner.watchMemory()
		runner.end(0)
		r.note(work, "time", "s", awaitCount(t.smtp.Count, accounts).Sub(started).Seconds())
		r.note(work, "memory of cleanup", "MB", runnerMemory())
		r.note(work, "memory of the worker", "MB", workerMemory())
		worker.stop()
		t.checkCount(accounts)
		if accounts > usual {
			t.readings()
		}
		t.close()
	}
}

// cpuSeconds needs Linux, which counts in hundredths.
func (c *child) cpuSeconds() float64 {
	fields := strings.Fields(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.Process.Pid)))))
	return float64(must(strconv.Atoi(fields[13]))+must(strconv.Atoi(fields[14]))) / 100
}

func (r *rig) idle() {
	const work, quiet = "An idle worker", 15 * time.Second
	t := r.trial(r.queued(few), 0)
	defer t.close()
	t.configure(8, "", "")
	worker := t.start("delivery-worker")
	awaitCount(t.smtp.Count, few)
	time.Sleep(time.Second)
	before := worker.cpuSeconds()
	time.Sleep(quiet)
	r.note(work, "CPU", "% of a core", 100*(worker.cpuSeconds()-before)/quiet.Seconds())
	for i := range *rounds {
		started := time.Now()
		t.run(0, "nightjar", "deliveries", "retry", "--resend", fmt.Sprint(i+1))
		r.note(work, "a new report is sent within", "ms", 1000*awaitCount(t.smtp.Count, few+i+1).Sub(started).Seconds())
	}
}

// writeLatencies updates rows all over the table, as the application would, for as long as work takes.
func (t *trial) writeLatencies(rows int, work func()) (milliseconds []float64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for n := 1; ; n = (n + 2*7919) % rows {
		started := time.Now()
		must(t.db.Exec(ctx, "UPDATE items SET name = name WHERE id = $1", n))
		milliseconds = append(milliseconds, 1000*time.Since(started).Seconds())
		select {
		case <-done:
			slices.Sort(milliseconds)
			return milliseconds
		case <-time.After(2 * time.Millisecond):
		}
	}
}
