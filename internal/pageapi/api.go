// Package pageapi hands the pages of reconcile jobs to workers outside Nightjar.
//
// Every call needs the bearer token and is safe to repeat. The API takes no SQL and bounds every body.
package pageapi

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/nightjar-run/nightjar/internal/httpserver"
	"github.com/nightjar-run/nightjar/internal/mail"
	"github.com/nightjar-run/nightjar/internal/postgres"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/reconcile/provider"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/schedule"
)

//go:embed openapi.yaml
var openAPI []byte

const maxLeaseSeconds = 3600

// API serves the external jobs.
type API struct {
	Pool     *postgres.Pool
	Log      *zap.Logger
	Token    httpserver.Token
	External map[string]*reconcile.Job
	Advancer *Advancer
}

// Route adds the calls to a mux.
func (s *API) Route(mux *http.ServeMux) {
	mux.Handle("PUT /reconciliation-runs/{key...}", endpoint(s, s.putRun))
	mux.Handle("POST /reconciliation-pages/claim", endpoint(s, s.claim))
	mux.Handle("POST /reconciliation-pages/{page}/extend", endpoint(s, s.extend))
	mux.Handle("POST /reconciliation-pages/{page}/release", endpoint(s, s.release))
	mux.Handle("PUT /reconciliation-pages/{page}/result", endpoint(s, s.putResult))
	for _, prefix := range []string{"/reconciliation-runs/", "/reconciliation-pages/"} {
		mux.HandleFunc(prefix, func(w http.ResponseWriter, _ *http.Request) {
			s.fail(w, refuse(http.StatusNotFound, "there is no such call; /openapi.yaml lists them with their methods"))
		})
	}
	description := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	mux.Handle("GET /openapi.yaml", httpserver.Keys{Reader: s.Token}.Guard(description))
}

type manifest struct {
	Job           string    `json:"job"`
	AccountID     string    `json:"account_id"`
	WindowStart   time.Time `json:"window_start"`
	WindowEnd     time.Time `json:"window_end"`
	SchemaVersion int       `json:"schema_version"`
}

type runReply struct {
	RunKey string `json:"run_key"`
	manifest
	Date  schedule.Date `json:"date"`
	State run.State     `json:"state"`
}

func describe(r run.Run) runReply {
	return runReply{
		r.Key, manifest{r.Job, r.Account, r.WindowStart.UTC(), r.WindowEnd.UTC(), r.SchemaVersion}, r.Date, r.State,
	}
}

// A key is pasted into commands, so it holds nothing that a shell reads.
var runKey = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/@+=-]{0,199}$`)

// jobs returns the names of the external jobs, or just the given one.
func (s *API) jobs(given string) ([]string, error) {
	if given == "" {
		return slices.Collect(maps.Keys(s.External)), nil
	} else if s.External[given] == nil {
		return nil, invalid("job: the config has no such job with an external provider")
	}
	return []string{given}, nil
}

func (s *API) putRun(r request, m *manifest) (int, *runReply, error) {
	key := r.PathValue("key")
	names, err := s.jobs(m.Job)
	switch {
	case err != nil:
		return 0, nil, err
	case len(names) != 1:
		return 0, nil, invalid("job: the config has %d jobs with an external provider, so name one", len(names))
	case !runKey.MatchString(key):
		return 0, nil, invalid("run_key: must be up to 200 letters, digits and _ . : / @ + = -")
	case m.SchemaVersion < 1 || m.SchemaVersion > 1<<30:
		return 0, nil, invalid("schema_version: must be a whole number from 1")
	}
	stored, created, err := s.External[names[0]].Put(r.Context(), s.Pool, run.Manifest{
		Key: key, Account: m.AccountID, WindowStart: m.WindowStart, WindowEnd: m.WindowEnd,
		SchemaVersion: m.SchemaVersion,
	})
	if err != nil {
		return 0, nil, err
	}
	if !created {
		return http.StatusOK, new(describe(stored)), nil
	}
	s.advance(stored)
	return http.StatusCreated, new(describe(stored)), nil
}

// advance waits a little, so that a client usually finds the run's next step done. It goes on regardless.
func (s *API) advance(r run.Run) {
	select {
	case <-s.Advancer.Start(s.External[r.Job], r):
	case <-time.After(2 * time.Second):
	}
}

type claimBody struct {
	WorkerID     string `json:"worker_id"`
	LeaseSeconds int    `json:"lease_seconds"`
	Job          string `json:"job"`
}

type claimReply struct {
	runReply
	PageID         string    `json:"page_id"`
	LeaseToken     uuid.UUID `json:"lease_token"`
	LeaseExpiresAt time.Time `json:"lease_expires_at"`
	Attempt        int       `json:"attempt"`
	Cursor         *string   `json:"cursor"`
}

func leaseTerm(seconds int) (time.Duration, error) {
	if seconds < 1 || seconds > maxLeaseSeconds {
		return 0, invalid("lease_seconds: must be from 1 to %d", maxLeaseSeconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

func (s *API) claim(r request, body *claimBody) (int, *claimReply, error) {
	term, termErr := leaseTerm(body.LeaseSeconds)
	names, err := s.jobs(body.Job)
	err = cmp.Or(termErr, err)
	if err != nil {
		return 0, nil, err
	}
	if body.WorkerID == "" || body.WorkerID != mail.OneLine(body.WorkerID, 200) {
		return 0, nil, invalid("worker_id: must be one line of up to 200 characters")
	}
	runs, err := run.In(s.Pool).AwaitingWorkers(r.Context(), names)
	if err != nil {
		return 0, nil, err
	}
	claim := run.Claim{Holder: body.WorkerID, Token: uuid.New(), Term: term, External: true}
	for _, candidate := range runs {
		task, err := claim.Take(r.Context(), s.Pool, candidate)
		if err != nil {
			return 0, nil, err
		} else if task == nil {
			continue
		}
		task.LogExpiry(s.Log)
		reply := &claimReply{
			runReply: describe(candidate), PageID: strconv.FormatInt(task.ID, 10),
			LeaseToken: claim.Token, LeaseExpiresAt: task.DueAt.UTC(), Attempt: task.Attempts,
		}
		if cursor := provider.Cursor(task.Page); cursor != "" {
			reply.Cursor = &cursor
		}
		return http.StatusOK, reply, nil
	}
	return http.StatusNoContent, nil, nil
}

// leaseBody names the lease that a call acts under.
type leaseBody struct {
	RunKey     string `json:"run_key"`
	PageID     string `json:"page_id"`
	LeaseToken string `json:"lease_token"`
}

// task finds the page that a call names. Its token is checked by whatever is then done to it.
func (s *API) task(ctx context.Context, pageID string, lease leaseBody) (*run.Task, error) {
	if lease.PageID != "" && lease.PageID != pageID {
		return nil, refuse(http.StatusConflict, "page_id: the body names another page than the path")
	}
	id, _ := strconv.ParseInt(pageID, 10, 64) // What is no number names no page.
	page, r, err := run.In(s.Pool).Page(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case page.Kind != run.External:
		return nil, run.ErrNoSuchPage
	case lease.LeaseToken == "":
		return nil, invalid("lease_token: missing")
	case s.External[r.Job] == nil || lease.RunKey != "" && lease.RunKey != r.Key:
		return nil, refuse(http.StatusConflict, "run_key: the page belongs to another run")
	}
	token, _ := uuid.Parse(lease.LeaseToken) // What is no token matches no lease.
	return run.Resume(s.Pool, r, page, token), nil
}

type extendBody struct {
	leaseBody
	LeaseSeconds int `json:"lease_seconds"`
}

func (s *API) extend(r request, body *extendBody) (int, *struct{}, error) {
	term, termErr := leaseTerm(body.LeaseSeconds)
	task, err := s.task(r.Context(), r.PathValue("page"), body.leaseBody)
	err = cmp.Or(termErr, err)
	if err != nil {
		return 0, nil, err
	}
	return http.StatusNoContent, nil, task.Extend(r.Context(), term)
}

func (s *API) release(r request, body *leaseBody) (int, *struct{}, error) {
	task, err := s.task(r.Context(), r.PathValue("page"), *body)
	if err != nil {
		return 0, nil, err
	}
	return http.StatusNoContent, nil, task.Release(r.Context(), "")
}

type resultBody struct {
	leaseBody
	provider.Submission
	Status string `json:"status"`
	Error  string `json:"error"`
}

type resultReply struct {
	RunKey string `json:"run_key"`
	PageID string `json:"page_id"`
	Status string `json:"status"`
}

func (s *API) putResult(r request, body *resultBody) (int, *resultReply, error) {
	if body.Status != "succeeded" && body.Status != "failed" {
		return 0, nil, invalid(`status: must be "succeeded" or "failed"`)
	}
	// The page keeps a digest of the call that ended its last try, by which a repeat of that call is known.
	receipt := run.Fingerprint(r.Header.Get("Idempotency-Key"), string(r.body))
	task, err := s.task(r.Context(), r.PathValue("page"), body.leaseBody)
	if err == nil && task.Receipt != receipt {
		task.Receipt = receipt
		err = s.apply(r.Context(), task, body)
		if errors.Is(err, run.ErrStale) {
			// The repeat may have overtaken the first call.
			now, _ := s.task(r.Context(), r.PathValue("page"), body.leaseBody)
			if now != nil && now.Receipt == receipt {
				err = nil
			}
		}
	}
	if err != nil {
		return 0, nil, err
	}
	return http.StatusOK, &resultReply{task.Run.Key, r.PathValue("page"), body.Status}, nil
}

func (s *API) apply(ctx context.Context, task *run.Task, body *resultBody) error {
	if body.Status == "failed" {
		s.Log.Warn(
			"page_failed", zap.String("class", "external"), zap.String("run", task.Run.Key), zap.Int64("page", task.ID),
		)
		return task.Fail(ctx, cmp.Or(body.Error, "the worker reported a failure"), false)
	}
	err := s.External[task.Run.Job].Submit(ctx, task, &body.Submission)
	if err == nil && body.NextCursor == "" {
		s.advance(task.Run)
	}
	return err
}
