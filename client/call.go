package client

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// NewRequestID returns a random request id. Set it yourself when you may want
// to repeat a call, from this process or another, and be charged once.
func NewRequestID() string { return rand.Text() }

// Result is what [Client.Consume] would return for one request of a batch.
type Result struct {
	Verdict Verdict
	Err     error
}

// call is one pending decision request. Its caller may cancel it at any time, including while it is in
// flight in a shared batch.
type call struct {
	requestID string
	// body is encoded by the caller, so that a request that cannot be encoded
	// never joins a batch.
	body     []byte
	deadline time.Time
	// done is closed once result is set.
	done   chan struct{}
	result Result

	mu       sync.Mutex
	finished bool
	inFlight bool
	history  attemptHistory
}

// newCall returns a call, which is already finished if request is invalid.
func newCall(request *Request) *call {
	if request.RequestID == "" {
		request.RequestID = NewRequestID()
	}
	c := &call{requestID: request.RequestID, done: make(chan struct{})}
	var err error
	// The JSON encoding omits a zero cost, so the server could not tell it from a missing one.
	if request.CostUnits < 0 || (request.CostUnits == 0 && request.Route == "") {
		err = fmt.Errorf("cost_units is %d: give a cost of at least 1, or a route to derive it from", request.CostUnits)
	} else {
		c.body, err = json.Marshal(request)
	}
	if err != nil {
		c.setResult(Result{Err: newBadInputError(err.Error())})
	}
	return c
}

// setResult sets the result unless it is already set. The caller must hold mu once the call is shared.
func (c *call) setResult(result Result) {
	if !c.finished {
		c.finished, c.result = true, result
		close(c.done)
	}
}

// startAttempt marks the call as in flight. It returns false if the call is finished or past its deadline.
func (c *call) startAttempt(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished && !now.Before(c.deadline) {
		c.setResult(Result{Err: c.history.buildError(c.requestID, errTimeout)})
	}
	c.inFlight = !c.finished
	return c.inFlight
}

func (c *call) setVerdict(verdict Verdict) {
	result := Result{Verdict: verdict}
	if !verdict.Allowed {
		result.Err = &DeniedError{verdict}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setResult(result)
}

// recordFailure records a failed attempt, and finishes the call unless the failure is retryable.
func (c *call) recordFailure(failure *attemptFailure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	c.inFlight = false
	c.history.addFailure(failure)
	if !failure.retryable {
		c.setResult(Result{Err: c.history.buildError(c.requestID, nil)})
	}
}

// clearInFlight marks the call as not sent, after the server rejected its whole batch without deciding any
// request.
func (c *call) clearInFlight() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight = false
}

// abort finishes the call with cause unless it has a result. The call is not sent again.
func (c *call) abort(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished {
		c.history.mayHaveApplied = c.history.mayHaveApplied || c.inFlight
		c.setResult(Result{Err: c.history.buildError(c.requestID, cause)})
	}
}
