package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
)

const (
	shownRequests = 12
	failEvery     = 7
)

// Tally is what the endpoint has seen.
type Tally struct{ Requests, Refused, Orders, Duplicates, OutOfOrder int }

// endpoint refuses some requests, and checks the others against the order in which they were produced.
type endpoint struct {
	out    io.Writer
	mu     sync.Mutex
	tally  Tally
	latest map[string]int64
}

func newEndpoint(out io.Writer) *endpoint { return &endpoint{out: out, latest: map[string]int64{}} }

// Tally is safe in parallel.
func (e *endpoint) Tally() Tally {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tally
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var order struct {
		Number int64 `json:"number,string"`
	}
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &order) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	status, customer := http.StatusOK, r.PathValue("customer")
	switch e.tally.Requests++; {
	case e.tally.Requests%failEvery == 0:
		status = http.StatusServiceUnavailable
		e.tally.Refused++
	case order.Number == e.latest[customer]:
		e.tally.Duplicates++
	case order.Number < e.latest[customer]:
		e.tally.OutOfOrder++
	default:
		e.tally.Orders++
		e.latest[customer] = order.Number
	}
	if e.tally.Requests <= shownRequests {
		_, _ = fmt.Fprintf(e.out, "  %d %s %-23s %s\n", status, r.Method, r.URL.EscapedPath(), body)
	}
	w.WriteHeader(status)
}
