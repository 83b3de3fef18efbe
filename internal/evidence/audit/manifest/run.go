package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Values of Replay.Outcome.
const (
	Passed = "passed"
	// Shortened means that the replay passed, but was stopped early by the timeout.
	Shortened = "shortened"
	Failed    = "failed"
	NotRun    = "not_run"
)

// Replay is the result of one replay. Its ledger records are those of Tenant.
type Replay struct {
	Name     string `json:"name"`
	Outcome  string `json:"outcome"`
	Detail   string `json:"detail"`
	Tenant   string `json:"tenant_id"`
	Requests int    `json:"requests"`
	Passes   int    `json:"passes"`
}

// BatchConsumer is the part of client.Client that a replay uses.
type BatchConsumer interface {
	ConsumeBatch(ctx context.Context, requests []client.Request) []client.Result
}

// verdictError reports an incorrect verdict, which fails the replay. Any other error gives the outcome NotRun.
type verdictError struct{ error }

func newVerdictError(format string, args ...any) error {
	return verdictError{fmt.Errorf(format, args...)}
}

// replayRun is the state of one running replay.
type replayRun struct {
	Replay
	ctx       context.Context
	consumers []BatchConsumer
	policy    *policy.Policy
	timeout   time.Duration
	oracle    *oracle
	// limit is the limit under test.
	limit *trackedLimit
}

// RunReplays runs every replay through consumers, one for each node. timeout limits how long a replay waits
// for a limit to refill.
func RunReplays(
	ctx context.Context, consumers []BatchConsumer, p *policy.Policy, timeout time.Duration,
	onReplayStart func(name string),
) (results []Replay) {
	for _, replay := range replays {
		onReplayStart(replay.name)
		r := &replayRun{ctx: ctx, consumers: consumers, policy: p, timeout: timeout, oracle: newOracle(p)}
		r.Replay = Replay{Name: replay.name, Outcome: Passed, Tenant: "quorumgate-manifest-" + client.NewRequestID()}
		r.limit = r.oracle.findTightestLimit()
		err := fmt.Errorf("the limit %q is not a token bucket, and this replay only checks token buckets",
			r.oracle.unsupportedLimit)
		if r.oracle.unsupportedLimit == "" || replay.anyAlgorithm {
			err = replay.run(r)
		}
		if err != nil {
			r.Outcome, r.Detail = NotRun, err.Error()
			if _, ok := errors.AsType[verdictError](err); ok {
				r.Outcome = Failed
			}
		}
		results = append(results, r.Replay)
	}
	return results
}

func (r *replayRun) newRequest(costUnits int64) client.Request {
	return client.Request{
		TenantID:    r.Tenant,
		PrincipalID: "replay",
		RequestID:   client.NewRequestID(),
		CostUnits:   costUnits,
	}
}

type response struct {
	client.Verdict
	costUnits int64
}

// sendConcurrently sends batches in parallel, distributed over the nodes, and returns the responses in ledger
// order.
func (r *replayRun) sendConcurrently(batches ...[]client.Request) (responses []response, err error) {
	results := make([][]client.Result, len(batches))
	var senders sync.WaitGroup
	for i, batch := range batches {
		consumer := r.consumers[(r.Requests+i)%len(r.consumers)]
		senders.Go(func() { results[i] = consumer.ConsumeBatch(r.ctx, batch) })
	}
	senders.Wait()
	for i, batch := range batches {
		for j, result := range results[i] {
			if _, denied := errors.AsType[*client.DeniedError](result.Err); result.Err != nil && !denied {
				return nil, result.Err
			}
			if v := &result.Verdict; v.PolicyVersion != r.policy.Version {
				return nil, fmt.Errorf("policy version %d was applied during the replay", v.PolicyVersion)
			}
			responses = append(responses, response{result.Verdict, batch[j].CostUnits})
		}
	}
	r.Requests += len(responses)
	slices.SortFunc(responses, func(a, b response) int { return cmp.Compare(a.LedgerPosition, b.LedgerPosition) })
	return responses, nil
}

// sendAndCheck is like sendConcurrently, but checks every verdict against the oracle. The request IDs must be
// new.
func (r *replayRun) sendAndCheck(batches ...[]client.Request) ([]response, error) {
	responses, err := r.sendConcurrently(batches...)
	if err != nil {
		return nil, err
	}
	if len(responses) > 1 && slices.ContainsFunc(responses, func(a response) bool { return a.Replayed }) {
		return nil, errors.New("a request was retried, so the order of the decisions is unknown")
	}
	for i := range responses {
		if err := r.checkResponse(&responses[i]); err != nil {
			return nil, err
		}
	}
	return responses, nil
}

func (r *replayRun) checkResponse(actual *response) error {
	if actual.Allowed {
		r.Passes++
	}
	if r.oracle.unsupportedLimit != "" {
		return nil
	}
	if err := r.oracle.checkVerdict(actual.costUnits, &actual.Verdict); err != nil {
		return verdictError{err}
	}
	return nil
}

func (r *replayRun) sendOneAndCheck(costUnits int64) (response, error) {
	responses, err := r.sendAndCheck([]client.Request{r.newRequest(costUnits)})
	if err != nil {
		return response{}, err
	}
	return responses[0], nil
}
