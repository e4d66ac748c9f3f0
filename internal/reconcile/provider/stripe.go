package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nightjar-run/nightjar/internal/failure"
	"github.com/nightjar-run/nightjar/internal/httpclient"
	"github.com/nightjar-run/nightjar/internal/run"
)

const (
	// stripeChains caps the requests under way for one account.
	stripeChains = 12
	// maxSplits bounds a window at 2^maxSplits slices. Each slice ends in a part-filled page, so more waste requests.
	maxSplits = 5
	// settling is how long after a window closes Stripe may still be adding to it.
	settling = 5 * time.Minute

	// stripeVersion is pinned, so that a change of the account's own version changes no reply.
	stripeVersion = "2026-03-25.dahlia"

	stripePage run.PageKind = "stripe"
)

var stripeRetries = httpclient.Retries{Attempts: 6, First: 200 * time.Millisecond, Most: 5 * time.Second}

// stripe reads balance transactions from Stripe's API.
type stripe struct {
	config Config
	job    run.Spec

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

func newStripe(c Config, job run.Spec) (Provider, error) {
	if c.KeyEnv == "" {
		return nil, job.Wrong("provider.key_env", "not set; name the environment variable that holds the API key")
	}
	c.URL = strings.TrimSuffix(cmp.Or(c.URL, "https://api.stripe.com"), "/")
	c.Rate.Gap = cmp.Or(c.Rate.Gap, time.Second/10)
	api := &stripe{config: c, job: job, limiters: map[string]*rate.Limiter{}}
	return api, httpclient.CheckURL(job.Setting("provider.url"), c.URL)
}

func (*stripe) Traits() Traits { return Traits{Workers: stripeChains} }

func (*stripe) CheckSeveral(accounts []string) error {
	for _, account := range accounts {
		if !strings.HasPrefix(account, "acct_") {
			return errors.New("several Stripe accounts are told apart by their ids, which start with acct_")
		}
	}
	return nil
}

func (api *stripe) CheckEnvironment() error {
	if os.Getenv(api.config.KeyEnv) == "" {
		return api.job.Wrong("provider.key_env", "the environment variable that it names is not set")
	}
	return nil
}

func (*stripe) Rehearse(context.Context, run.Run) error { return nil }

func (*stripe) Plan(_ context.Context, r run.Run, now time.Time, _ Known) (Plan, error) {
	page := newPage(stripePage, slice{From: r.WindowStart.Unix(), To: r.WindowEnd.Unix()})
	page.Delay = max(r.WindowEnd.Add(settling).Sub(now), 0)
	return Plan{Pages: []run.NewPage{page}}, nil
}

// slice is a Stripe page's input: a half-open stretch of seconds, and the place reached in its cursor chain.
type slice struct {
	From   int64  `json:"from"`
	To     int64  `json:"to"`
	After  string `json:"after,omitempty"`
	Splits int    `json:"splits,omitempty"`
}

// rest returns what is left of a slice after a full page that ended with last. Stripe lists newest first, so the older
// half of the time left can become a chain of its own. Slices thus go where the records are, and a quiet day costs
// one request. Within a chain only the cursor is trusted, never the time.
func (s slice) rest(last balanceTransaction) []run.NewPage {
	s.After = last.ID
	middle := s.From + (min(last.Created, s.To)-s.From)/2
	if s.Splits >= maxSplits || middle <= s.From {
		return []run.NewPage{newPage(stripePage, s)}
	}
	s.Splits++
	older := slice{From: s.From, To: middle, Splits: s.Splits}
	s.From = middle
	return []run.NewPage{newPage(stripePage, s), newPage(stripePage, older)}
}

type stripeList struct {
	Data    []balanceTransaction `json:"data"`
	HasMore *bool                `json:"has_more"`
}

// Read fetches one page of balance transactions.
func (api *stripe) Read(ctx context.Context, task *run.Task) (Page, error) {
	var s slice
	if err := json.Unmarshal(task.Input, &s); err != nil {
		return Page{}, err
	}
	list, err := api.fetch(ctx, task.Run.Account, s)
	if err != nil {
		return Page{}, failure.While("reading Stripe", err)
	}
	records := make([]Record, len(list.Data))
	for i, t := range list.Data {
		records[i], err = t.record(api.config.Reference)
		if err != nil {
			return Page{}, faulty("Stripe: record %d of the page: %w", i+1, err)
		}
	}
	page := Page{Records: scanOf(records)}
	if !*list.HasMore {
		return page, nil
	}
	last := len(list.Data) - 1
	if last < 0 || list.Data[last].ID == s.After {
		return Page{}, failure.Retry.Errorf("Stripe says that there is more, but its cursor does not move")
	}
	page.Next = s.rest(list.Data[last])
	return page, nil
}

func (api *stripe) fetch(ctx context.Context, account string, s slice) (list stripeList, err error) {
	query := url.Values{
		"limit": {"100"}, "expand[]": {"data.source"},
		"created[gte]": {strconv.FormatInt(s.From, 10)}, "created[lt]": {strconv.FormatInt(s.To, 10)},
	}
	if strings.HasPrefix(api.config.Reference, "metadata.") {
		query.Add("expand[]", "data.source.charge")
	}
	if s.After != "" {
		query.Set("starting_after", s.After)
	}
	request := httpclient.Request{
		URL: api.config.URL + "/v1/balance_transactions?" + query.Encode(), Timeout: time.Minute,
		Header: http.Header{
			"Authorization":  {"Bearer " + strings.TrimSpace(os.Getenv(api.config.KeyEnv))},
			"Stripe-Version": {stripeVersion},
		},
	}
	if strings.HasPrefix(account, "acct_") {
		request.Header.Set("Stripe-Account", account)
	}
	err = stripeRetries.Do(ctx, func() (reply httpclient.Reply, again bool, err error) {
		if err := api.limiter(account).Wait(ctx); err != nil {
			return reply, false, err
		}
		reply, err = request.Do(ctx)
		if err == nil {
			list, err = api.readReply(reply)
		}
		return reply, failure.Is(err, failure.Retry), err
	})
	return list, err
}

func (api *stripe) readReply(reply httpclient.Reply) (list stripeList, err error) {
	advice := reply.Header.Get("Stripe-Should-Retry")
	switch {
	case reply.OK():
		if json.Unmarshal(reply.Body, &list) != nil || list.HasMore == nil || list.Data == nil {
			return list, failure.Retry.Errorf("the reply is not a list of balance transactions")
		}
		return list, nil
	case advice == "true" || advice != "false" && reply.Temporary():
		return list, failure.Retry.Errorf("HTTP %d", reply.Status)
	}
	return list, faulty("Stripe answered HTTP %d; check the key in %s, and that it may read this account's balance "+
		"transactions and their sources", reply.Status, api.config.KeyEnv)
}

func (api *stripe) limiter(account string) *rate.Limiter {
	api.mu.Lock()
	defer api.mu.Unlock()
	if api.limiters[account] == nil {
		api.limiters[account] = rate.NewLimiter(rate.Every(api.config.Rate.Gap), 1)
	}
	return api.limiters[account]
}
