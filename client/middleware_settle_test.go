package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

func TestMiddlewareCompletesResponseBeforeSettlement(t *testing.T) {
	released := make(chan struct{})
	releaseSettlement := sync.OnceFunc(func() { close(released) })
	var settledCount atomic.Int32
	c := newTestClient(t, Config{}, newFakeNode(t, func(w http.ResponseWriter, r *http.Request, requests []Request) {
		if r.URL.Path != api.PathSettle {
			decideEach(newPass)(w, r, requests)
			return
		}
		select {
		case <-released:
			settledCount.Add(1)
			_, _ = io.WriteString(w, "{}")
		case <-r.Context().Done():
		}
	}))
	limit := c.Middleware(func(*http.Request) (Request, error) {
		return Request{TenantID: "acme", CostUnits: 40, Reserve: true}, nil
	})
	server := httptest.NewServer(limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		ReportCost(r.Context(), 7)
	})))
	defer server.Close()
	defer releaseSettlement()

	response, err := (&http.Client{Timeout: 10 * time.Second}).Get(server.URL)
	if err != nil {
		t.Fatalf("the response waited for the settlement: %v", err)
	}
	response.Body.Close()

	// The delay lets a Close that does not wait return first.
	time.AfterFunc(20*time.Millisecond, releaseSettlement)
	c.Close()
	if actual := settledCount.Load(); actual != 1 {
		t.Errorf("%d settlements had completed when Close returned, expected 1", actual)
	}
}

func TestSettlementAboveLimitRunsSynchronously(t *testing.T) {
	var settlements backgroundSettlements
	released := make(chan struct{})
	for range maxBackgroundSettlements {
		settlements.runSettlement(func() { <-released })
	}
	var settled atomic.Bool
	settlements.runSettlement(func() { settled.Store(true) })
	if !settled.Load() {
		t.Error("the settlement above the limit had not run when runSettlement returned")
	}
	close(released)
	settlements.drainSettlements()
	if settlements.runningCount != 0 {
		t.Errorf("runningCount is %d after drainSettlements, expected 0", settlements.runningCount)
	}
}
