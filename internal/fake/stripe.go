package fake

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Transaction is a balance transaction.
type Transaction struct {
	ID       string  `json:"id"`
	Created  int64   `json:"created"`
	Amount   int64   `json:"amount"`
	Fee      int64   `json:"fee"`
	Currency string  `json:"currency"`
	Category string  `json:"reporting_category"`
	Source   *Source `json:"source"`
}

// Source is the charge, refund or dispute behind a transaction.
type Source struct {
	ID            string            `json:"id"`
	Amount        int64             `json:"amount"`
	Currency      string            `json:"currency"`
	PaymentIntent *string           `json:"payment_intent"`
	Metadata      map[string]string `json:"metadata"`
	// Charge is that of a refund or a dispute. It is given only if the request expands it.
	Charge *Source `json:"charge,omitempty"`
}

// StripeKey is the only key that the fake takes.
const StripeKey = "sk_test_fake"

// Stripe lists balance transactions as Stripe does: newest first, by cursor, within a filter on their time.
type Stripe struct {
	Latency time.Duration
	// Fault, if set, may answer a request with a status of its own, or return 0.
	Fault    func(*http.Request) int
	Requests atomic.Int64

	mu       sync.Mutex
	accounts map[string][]Transaction
	places   map[string]int
}

// Load gives an account its transactions.
func (s *Stripe) Load(account string, transactions []Transaction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts == nil {
		s.accounts = map[string][]Transaction{}
		s.places = map[string]int{}
	}
	slices.SortStableFunc(transactions, func(a, b Transaction) int { return cmp.Compare(b.Created, a.Created) })
	s.accounts[account] = transactions
	for i, t := range transactions {
		s.places[account+t.ID] = i
	}
}

func (s *Stripe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	time.Sleep(s.Latency)
	status := 0
	query := r.URL.Query()
	if s.Fault != nil {
		status = s.Fault(r)
	}
	number := func(name string) int64 {
		n, err := strconv.ParseInt(query.Get(name), 10, 64)
		if err != nil {
			status = http.StatusBadRequest
		}
		return n
	}
	from := number("created[gte]")
	to := number("created[lt]")
	limit := int(number("limit"))
	if r.URL.Path != "/v1/balance_transactions" || query.Get("expand[]") != "data.source" || limit > 100 {
		status = http.StatusBadRequest
	}
	if r.Header.Get("Stripe-Version") == "" {
		status = http.StatusBadRequest
	}
	if r.Header.Get("Authorization") != "Bearer "+StripeKey {
		status = http.StatusUnauthorized
	}
	if status != 0 {
		http.Error(w, `{"error": {"message": "refused for `+r.Header.Get("Authorization")+`"}}`, status)
		return
	}
	account := r.Header.Get("Stripe-Account")
	s.mu.Lock()
	all := s.accounts[account]
	start := sort.Search(len(all), func(i int) bool { return all[i].Created < to })
	if after := query.Get("starting_after"); after != "" {
		start = max(start, s.places[account+after]+1)
	}
	s.mu.Unlock()
	end := max(start, sort.Search(len(all), func(i int) bool { return all[i].Created < from }))
	page := append([]Transaction{}, all[start:min(end, start+limit)]...)
	for i, t := range page {
		if t.Source != nil && !slices.Contains(query["expand[]"], "data.source.charge") {
			unexpanded := *t.Source
			unexpanded.Charge = nil
			page[i].Source = &unexpanded
		}
	}
	_ = json.NewEncoder(w).Encode(struct {
		Data    []Transaction `json:"data"`
		HasMore bool          `json:"has_more"`
	}{page, end > start+limit})
}
