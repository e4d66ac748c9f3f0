package reconcile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"

	"github.com/nightjar-run/nightjar/internal/backoff"
	"github.com/nightjar-run/nightjar/internal/run"
	"github.com/nightjar-run/nightjar/internal/webhook"
)

const (
	// stripeChains caps the requests under way for one account.
	stripeChains = 12
	// maxSplits bounds a window at 2^maxSplits slices. Each slice ends in a part-filled page, so more would waste requests.
	maxSplits   = 5
	stripeTries = 6
)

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

type balanceTransaction struct {
	ID       string       `json:"id"`
	Created  int64        `json:"created"`
	Amount   int64        `json:"amount"`
	Fee      int64        `json:"fee"`
	Currency string       `json:"currency"`
	Type     string       `json:"type"`
	Category string       `json:"reporting_category"`
	Source   stripeObject `json:"source"`
}

// stripeObject is a field that Stripe gives as null, as an id or expanded.
type stripeObject struct {
	ID            string            `json:"id"`
	Amount        *int64            `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentIntent *stripeObject     `json:"payment_intent"`
	Metadata      map[string]string `json:"metadata"`
}

func (o *stripeObject) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &o.ID)
	}
	type expanded stripeObject
	return json.Unmarshal(data, (*expanded)(o))
}

type stripeList struct {
	Data    []balanceTransaction `json:"data"`
	HasMore *bool                `json:"has_more"`
}

// readStripe fetches one page of balance transactions, with no transaction open, and then stages it.
func (b *Bound) readStripe(ctx context.Context, task *run.Task) error {
	var s slice
	if err := json.Unmarshal(task.Input, &s); err != nil {
		return err
	}
	list, err := b.fetch(ctx, task.Run.Account, s)
	if err != nil {
		return err
	}
	records := make([]record, len(list.Data))
	for i, t := range list.Data {
		if records[i], err = b.stripeRecord(t); err != nil {
			return faulty("Stripe: record %d of the page: %w", i+1, err)
		}
	}
	var rest []run.NewPage
	if n := len(list.Data); *list.HasMore {
		if n == 0 || list.Data[n-1].ID == s.After {
			return errors.New("Stripe says that there is more, but its cursor does not move") //nolint:staticcheck // A name.
		}
		rest = s.rest(list.Data[n-1])
	}
	return task.Commit(ctx, b.limits(false), func(tx pgx.Tx) (run.Result, error) {
		if err := stageAll(ctx, tx, task.Run, records); err != nil {
			return run.Result{}, err
		}
		return run.Result{}, task.Add(ctx, tx, rest...)
	})
}

func (b *Bound) fetch(ctx context.Context, account string, s slice) (list stripeList, err error) {
	query := url.Values{
		"limit": {"100"}, "expand[]": {"data.source"},
		"created[gte]": {strconv.FormatInt(s.From, 10)}, "created[lt]": {strconv.FormatInt(s.To, 10)},
	}
	if s.After != "" {
		query.Set("starting_after", s.After)
	}
	request := webhook.Request{
		URL: b.Provider.URL + "/v1/balance_transactions?" + query.Encode(), Timeout: time.Minute,
		Header: http.Header{"Authorization": {"Bearer " + strings.TrimSpace(os.Getenv(b.Provider.KeyEnv))}},
	}
	if strings.HasPrefix(account, "acct_") {
		request.Header.Set("Stripe-Account", account)
	}
	for try := 1; ; try++ {
		if err := b.limiter(account).Wait(ctx); err != nil {
			return list, err
		}
		reply, err := request.Do(ctx)
		advice := reply.Header.Get("Stripe-Should-Retry")
		switch {
		case err != nil:
		case reply.OK():
			if json.Unmarshal(reply.Body, &list) == nil && list.HasMore != nil && list.Data != nil {
				return list, nil
			}
			list, err = stripeList{}, errors.New("the reply is not a list of balance transactions")
		case advice == "true" || advice != "false" && reply.Temporary():
			err = fmt.Errorf("HTTP %d", reply.Status)
		default:
			return list, faulty("Stripe answered HTTP %d; check the key in %s, and that it may read this account's balance "+
				"transactions and their sources", reply.Status, b.Provider.KeyEnv)
		}
		if try == stripeTries || !backoff.Sleep(ctx, max(backoff.Nth(try, 200*time.Millisecond, 5*time.Second), min(reply.RetryAfter(), time.Minute))) {
			// The cause is flattened, or a network error here would be taken for the database's.
			return list, errors.New("reading Stripe: " + err.Error())
		}
	}
}

func (b *Bound) limiter(account string) *rate.Limiter {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limiters[account] == nil {
		b.limiters[account] = rate.NewLimiter(rate.Every(b.Provider.Rate.Gap), 1)
	}
	return b.limiters[account]
}

func (b *Bound) stripeRecord(t balanceTransaction) (r record, err error) {
	r = record{id: t.ID, kind: parseKind(cmp.Or(t.Category, t.Type)), at: time.Unix(t.Created, 0), reference: t.Source.ID}
	if r.settled, r.gross, err = stripeMoney(t.Amount, t.Currency); err != nil {
		return r, err
	}
	if _, r.fee, err = stripeMoney(t.Fee, t.Currency); err != nil {
		return r, err
	}
	// The balance is in the settlement currency; only the source says what the customer was charged.
	if r.currency, r.amount = r.settled, r.gross; r.kind.compared() && t.Source.Amount != nil && !strings.EqualFold(t.Source.Currency, t.Currency) {
		if r.currency, r.amount, err = stripeMoney(*t.Source.Amount, t.Source.Currency); err != nil {
			return r, err
		}
	}
	// A record that lacks the chosen reference keeps its source's id, and so shows up as a difference.
	if key, ok := strings.CutPrefix(b.Provider.Reference, "metadata."); ok {
		r.reference = cmp.Or(strings.TrimSpace(t.Source.Metadata[key]), r.reference)
	} else if intent := t.Source.PaymentIntent; intent != nil && b.Provider.Reference == "payment_intent" {
		r.reference = cmp.Or(intent.ID, r.reference)
	}
	if r.id == "" {
		return r, errors.New("it has no id")
	}
	return r, r.check()
}

// stripeDigits lists where Stripe's exponents depart from ISO 4217.
var stripeDigits = map[Currency]int{"ISK": 2, "UGX": 2, "MGA": 0}

func stripeMoney(n int64, text string) (Currency, Amount, error) {
	code, digits, err := parseCurrency(text)
	if err != nil {
		return "", 0, err
	}
	if own, ok := stripeDigits[code]; ok {
		digits = own
	}
	amount, err := fromMinor(n, digits)
	return code, amount, err
}
