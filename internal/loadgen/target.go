package loadgen

import (
	"context"
	"strconv"
	"time"
)

// Target is a system under load.
type Target interface {
	// Connect returns the caller of one worker. The context covers the whole run.
	Connect(ctx context.Context, worker int) (Caller, error)
	// DecisionCount is the number of decisions in one call.
	DecisionCount() int
}

// Caller makes one worker's calls, one at a time.
type Caller interface {
	// Call requests the decisions that start at result.FirstDecision, and fills in result. It returns in
	// bounded time. Decisions that it counts as neither Pass nor Fail are errors.
	Call(result *CallResult)
	Close()
}

// DecisionID identifies one decision of one run.
type DecisionID struct {
	RunID  string
	Number uint64
}

// AddOffset returns the id that is offset decisions later.
func (t DecisionID) AddOffset(offset int) DecisionID {
	return DecisionID{t.RunID, t.Number + uint64(offset)}
}

// AppendRequestID appends the decision's request id, which needs no escaping.
func (t DecisionID) AppendRequestID(dst []byte) []byte {
	return strconv.AppendUint(append(append(dst, t.RunID...), '-'), t.Number, 10)
}

// RequestID returns the decision's request id.
func (t DecisionID) RequestID() string {
	var buffer [48]byte
	return string(t.AppendRequestID(buffer[:0]))
}

// ChooseIndex returns a pseudorandom index below count, so that the order does not favor a cache.
func (t DecisionID) ChooseIndex(count int) int {
	x := (t.Number + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return int((x ^ x>>32) % uint64(count))
}

// CallResult is the outcome of one call.
type CallResult struct {
	Worker int
	// FirstDecision is the call's first decision; those of a batch follow it.
	FirstDecision DecisionID
	// Due is the call's scheduled time. In a closed loop it equals Sent.
	Due, Sent, Received time.Time
	Counts
	// Status and Body are the HTTP response, if there was one. The next call reuses Body.
	Status int
	Body   []byte
	// Err is why there was no response.
	Err error
}

// Counts counts decisions by outcome. Error is everything that is not a verdict.
type Counts struct {
	Pass  int64 `json:"pass"`
	Fail  int64 `json:"fail"`
	Error int64 `json:"error"`
}

// VerdictCount is the number of decisions that were made.
func (c Counts) VerdictCount() int64 { return c.Pass + c.Fail }

func (c *Counts) add(other Counts) {
	c.Pass += other.Pass
	c.Fail += other.Fail
	c.Error += other.Error
}

// FuncTarget requests one decision by calling a function, such as a client library's, concurrently from
// every worker. The function must return in bounded time.
type FuncTarget func(DecisionID) (allowed bool, err error)

// Connect implements [Target].
func (f FuncTarget) Connect(context.Context, int) (Caller, error) { return f, nil }

// DecisionCount implements [Target].
func (f FuncTarget) DecisionCount() int { return 1 }

// Close implements [Caller].
func (f FuncTarget) Close() {}

// Call implements [Caller].
func (f FuncTarget) Call(result *CallResult) {
	switch allowed, err := f(result.FirstDecision); {
	case err != nil:
		result.Err = err
	case allowed:
		result.Pass = 1
	default:
		result.Fail = 1
	}
}
