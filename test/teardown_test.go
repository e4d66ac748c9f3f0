package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// withTeardown gives three accounts their items, and the job a teardown that answer serves.
func (w *world) withTeardown(settings string, answer func(out http.ResponseWriter, label string)) *receiver {
	service := w.receive(func(out http.ResponseWriter, c call) { answer(out, itemName.FindString(c.body)) })
	w.env["SECRET"] = webhookSecret
	w.items(3, operators, fmt.Sprintf("teardown.url = %q\nteardown.secret_env = 'SECRET'\n%s", service.URL, settings))
	return service
}

func accept(http.ResponseWriter, string) {}

// hangAt returns an answer that keeps the call for one label waiting until release is called.
func (w *world) hangAt(label string) (answer func(http.ResponseWriter, string), release func()) {
	released := make(chan struct{})
	answer = func(_ http.ResponseWriter, called string) {
		if called == label {
			select {
			case <-released:
			case <-w.Context().Done():
			}
		}
	}
	return answer, func() { close(released) }
}

func TestNoCallIsMadeForARowThatWouldStay(t *testing.T) {
	w := newWorld(t)
	service := w.withTeardown("", accept)
	w.sql(`CREATE TABLE holds (id bigint REFERENCES items);
		INSERT INTO holds SELECT id FROM items WHERE name = '1-item-1';
		CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER veto BEFORE DELETE ON items FOR EACH ROW WHEN (OLD.name = '2-item-1') EXECUTE FUNCTION veto()`)
	_, err := w.begin().Exec(t.Context(), "SELECT FROM items WHERE name = '3-item-1' FOR UPDATE")
	w.must(err)
	w.run(0, "cleanup", "items")
	r := w.latest()
	equal(w, "outcome", fmt.Sprint(r.Removed, r.KeptByReason), "6 map[locked:1 referenced:1 refused:1]")
	equal(
		w, "calls, and those for kept rows", fmt.Sprint(len(service.with("item")), len(service.with("item-1"))), "6 0",
	)
}

func TestASetThatCannotWorkCallsNobody(t *testing.T) {
	w := newWorld(t)
	service := w.withTeardown("set = 'name = name'", accept)
	w.contains(w.run(2, "cleanup", "items").output(), "leaves rows matching")
	w.run(2, "clock")
	equal(w, "calls", len(service.with("")), 0)
}

func TestAFaultAfterTheCallRepeatsNoCall(t *testing.T) {
	w := newWorld(t)
	service := w.withTeardown("teardown.concurrency = 1\nbefore = ['SELECT 1 FROM needed']",
		func(_ http.ResponseWriter, label string) {
			if label == "1-item-1" {
				w.sql("ALTER TABLE needed RENAME TO mislaid")
			}
		})
	w.sql("CREATE TABLE needed ()")
	w.run(2, "cleanup", "items")
	w.sql("ALTER TABLE mislaid RENAME TO needed")
	w.run(0, "cleanup", "items")
	w.judgeExact(3)
	equal(w, "calls", len(service.with("")), 9)
}

func TestOnlyA2xxLetsARowGo(t *testing.T) {
	w := newWorld(t)
	w.withTeardown("", func(out http.ResponseWriter, _ string) { out.WriteHeader(http.StatusGone) })
	w.run(0, "cleanup", "items")
	w.expect("SELECT count(*) FROM items", "15")
	equal(w, "kept", fmt.Sprint(w.latest().KeptByReason), "map[teardown:9]")
}

func TestASlowCallHoldsUpNoOtherRow(t *testing.T) {
	w := newWorld(t)
	answer, release := w.hangAt("1-item-1")
	w.withTeardown("teardown.timeout = '5m'", answer)
	runner := w.start("cleanup", "items")
	w.awaitSQL("(SELECT count(*) FROM items) = 7")
	release()
	runner.exits(0)
	w.judgeExact(3)
}

func TestACancelFinishesTheRowsThatWereCalled(t *testing.T) {
	for _, runnerIs := range []string{"alive", "killed", "killed and its job removed"} {
		t.Run(runnerIs, func(t *testing.T) {
			w := newWorld(t)
			answer, release := w.hangAt("2-item-1")
			service := w.withTeardown("teardown.timeout = '5m'\nteardown.concurrency = 1\nlease = '6s'", answer)
			runner := w.start("cleanup", "items")
			w.await("the call is under way", func() bool { return len(service.with("2-item-1")) > 0 })
			if runnerIs != "alive" {
				runner.kill()
				release()
			}
			if strings.HasSuffix(runnerIs, "removed") {
				w.config(mailTable + operators)
				w.run(0, "nightjar", "runs", "cancel", "items:"+day(0))
				w.contains(w.only(owner(2)).text, "Shut down, but still listed: 1 item", "2-item-1")
				return
			}
			w.run(0, "nightjar", "runs", "cancel", "items:"+day(0))
			if runnerIs == "alive" {
				release()
				runner.exits(0)
			}
			w.expect("SELECT count(*), count(*) FILTER (WHERE name IN ('1-item-1', '2-item-1')) FROM items", "13 0")
			equal(w, "calls for later rows", len(service.with("3-item")), 0)
			w.contains(w.only(owner(2)).text, "1 item removed", "2-item-1")
		})
	}
}

func TestTheOwnerAndTheOperatorHearOfARowThatStaysAfterItsCall(t *testing.T) {
	for name, template := range map[string]string{
		"built in": "", "own": "template = { text = 'Hi', html = '<p>Hi</p>' }",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.withTeardown(template, func(_ http.ResponseWriter, label string) {
				switch label {
				case "1-item-1":
					w.sql("INSERT INTO holds SELECT id FROM items WHERE name = $1", label)
				case "1-item-2":
					w.sql("UPDATE items SET pinned = true WHERE name = $1", label)
				case "2-item-1":
					w.sql("DELETE FROM items WHERE name = $1", label)
				}
			})
			w.sql("CREATE TABLE holds (id bigint REFERENCES items)")
			w.run(0, "cleanup", "items")
			r := w.latest()
			equal(w, "outcome", fmt.Sprint(r.Removed, r.Counts["spared"], r.KeptByReason),
				"6 1 map[renewed_after_teardown:1 stayed_after_teardown:1]")
			report := w.only(owner(1))
			for _, body := range []string{report.text, report.html} {
				w.contains(body, "Shut down, but still listed: 2 items", "1-item-1", "1-item-2")
			}
			w.lacks(w.only(owner(2)).text, "Shut down")
			w.contains(w.only("ops@example.com").text, "2 rows stayed after a teardown call")
			w.contains(w.awaitAlerts("rows_kept"), "the resource is gone")
		})
	}
}
