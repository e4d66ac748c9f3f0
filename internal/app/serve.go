package app

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nightjar-run/nightjar/internal/broker"
	"github.com/nightjar-run/nightjar/internal/exit"
	"github.com/nightjar-run/nightjar/internal/reconcile"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/web"
)

// TokenSetting names the environment variable with the API's bearer token.
const TokenSetting = "NIGHTJAR_API_TOKEN" //nolint:gosec // A variable's name.

// Serve is the serve command: the dashboard, the probes and the page API. managementURL is RabbitMQ's UI, if known.
func (a *App) Serve(ctx context.Context, listen, managementURL string) error {
	if err := a.Load(); err != nil {
		return err
	}
	server, err := web.Listen(listen, a.Log)
	if err != nil {
		return err
	}
	site := &web.Site{Log: a.Log, Token: Env(TokenSetting), External: map[string]*reconcile.Job{}}
	for name, job := range a.Config.Reconciles {
		if job.Provider.Type == reconcile.External {
			site.External[name] = job
		}
	}
	if site.Token == "" && len(site.External) > 0 {
		return exit.Setting(TokenSetting, "not set; the workers of external jobs need it")
	}
	link := server.URL()
	if site.Token == "" && IsTerminal(os.Stdout) {
		site.Token = rand.Text()
		link = web.LinkWithToken(link, site.Token)
	} else if site.Token == "" {
		link += " (only probes and metrics, until " + TokenSetting + " is set)"
	}
	if managementURL != "" {
		vhost := "/"
		if a.Broker != nil {
			vhost = a.Broker.Vhost()
		}
		site.QueueURL = strings.TrimSuffix(managementURL, "/") + "/#/queues/" + url.PathEscape(vhost) + "/" + broker.Queue
	}
	if err := a.openPool(ctx); err != nil {
		return err
	}

	// The pages that are not external, from planning to the finalizer, are worked here.
	var advancing sync.WaitGroup
	defer advancing.Wait()
	slots := make(chan struct{}, accountsAtOnce)
	site.Monitor, site.Advance = a.Monitor(), func(r run.Run) <-chan struct{} {
		done := make(chan struct{})
		advancing.Go(func() {
			defer close(done)
			slots <- struct{}{}
			defer func() { <-slots }()
			a.once(ctx, chore{name: "advance", do: func(ctx context.Context) error { return a.advance(ctx, site.External[r.Job], r) }})
		})
		return done
	}
	// The probes answer before the database does, or its outage would get a healthy server restarted.
	defer server.Start(site.Handler())()
	if ok, err := a.await(ctx); !ok {
		return err
	}
	chores := []chore{a.finishChore(), a.alertChore(), a.pruneChore()}
	for _, job := range site.External {
		if _, err := job.Bind(ctx, a.Pool); err != nil {
			return err
		}
		chores = append(chores, chore{"advance", 2 * time.Second, func(ctx context.Context) error { return a.catchUp(ctx, job) }})
	}
	fmt.Println("Serving", link)
	return a.beside(ctx, chores, func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	})
}

func (a *App) advance(ctx context.Context, job *reconcile.Job, r run.Run) error {
	bound, err := job.Bind(ctx, a.Pool)
	if err == nil {
		_, err = a.Runner(Budget{}).Work(ctx, bound, r)
	}
	if errors.Is(err, run.ErrClaimed) {
		return nil
	}
	return err
}

// catchUp does for an external job what the clock would: it resumes runs that nobody owns, and sends the digests.
func (a *App) catchUp(ctx context.Context, job *reconcile.Job) error {
	name := job.Spec().Name
	runs, err := run.New(a.Pool).RunsUnowned(ctx, name)
	for _, r := range runs {
		err = errors.Join(err, a.advance(ctx, job, r))
	}
	if waiting, waitErr := a.reportsWait(ctx, name); !waiting {
		return errors.Join(err, waitErr)
	}
	bound, bindErr := job.Bind(ctx, a.Pool)
	if bindErr != nil {
		return bindErr
	}
	if err = errors.Join(err, bound.SendDigests(ctx)); a.Broker == nil && a.Transport == nil {
		return err
	}
	return errors.Join(err, a.Dispatch(ctx, name, time.Now().Add(patience)))
}
