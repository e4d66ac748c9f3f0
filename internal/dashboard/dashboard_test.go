package dashboard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/postgres"
)

func TestEveryPageNeedsAToken(t *testing.T) {
	site := &Dashboard{Keys: httpserver.Keys{Reader: "secret", Admin: "other"}}
	mux := http.NewServeMux()
	defer site.Route(t.Context(), mux)()
	for _, call := range []string{
		"GET /", "GET /jobs/a", "GET /jobs/a/evidence", "GET /jobs/a/evidence.csv", "GET /runs/a", "GET /reports",
		"GET /reports/1", "GET /differences", "GET /differences.csv", "GET /differences/1", "GET /search",
		"GET /actions/pause", "POST /actions/pause", "GET /nothing",
	} {
		method, path, _ := strings.Cut(call, " ")
		request := httptest.NewRequest(method, "http://localhost"+path, nil)
		request.SetBasicAuth("secret", "wrong")
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, request)
		if reply.Code != http.StatusUnauthorized {
			t.Errorf("%s: status %d", call, reply.Code)
		}
	}
}

func TestTheReadersPasswordOpensThePagesAndNothingElse(t *testing.T) {
	for _, keys := range []httpserver.Keys{{Reader: "secret"}, {Reader: "secret", Admin: "other"}} {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("admin_token="))
		request.SetBasicAuth("anyone", "secret")
		opened := false
		keys.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { opened = true }))(
			httptest.NewRecorder(), request)
		if !opened || keys.Reader.IsBearerOf(request) || keys.MayAct(request) {
			t.Errorf("with %+v, the page was opened: %t", keys, opened)
		}
	}
}

func TestAListIsCutIntoPagesAndEndsOnItsLast(t *testing.T) {
	read := func(part postgres.Part) ([]int, int64, error) {
		return make([]int, min(max(120-part.Skip, 0), part.Most)), 120, nil
	}
	for query, want := range map[string]paged[int]{
		"job=a":         {From: 1, To: 50, Next: "/list?job=a&page=2"},
		"page=-3":       {From: 1, To: 50, Next: "/list?page=2"},
		"page=2":        {From: 51, To: 100, Previous: "/list?page=1", Next: "/list?page=3"},
		"page=99999999": {From: 101, To: 120, Previous: "/list?page=2"},
	} {
		got, _ := readPage(&visit{Request: httptest.NewRequest(http.MethodGet, "/list?"+query, nil)}, "page", read)
		if got.From != want.From || got.To != want.To || got.Previous != want.Previous || got.Next != want.Next {
			t.Errorf("%s gives %+v", query, got)
		}
	}
}

func TestASlowResultIsMadeOnceAndLastsForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := newTasks(t.Context())
		defer work.end()
		var results slow[int64]
		var made atomic.Int64
		expect := func(after time.Duration, want int64) {
			t.Helper()
			<-time.After(after)
			got, _, _ := results.get(t.Context(), work, "key", slowWait, func(context.Context) (int64, error) {
				<-time.After(5 * time.Second)
				return made.Add(1), nil
			})
			if got != want {
				t.Errorf("got %d, want %d", got, want)
			}
		}
		expect(0, 0)
		expect(0, 0)
		expect(10*time.Second, 1)
		expect(time.Minute, 1)
		expect(time.Minute, 0)
		expect(10*time.Second, 2)
	})
}
