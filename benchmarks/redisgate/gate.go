package redisgate

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumgate/quorumgate/api"
)

const (
	// poolSize is above any load's concurrency, so that no call waits for a connection.
	poolSize           = 1024
	defaultWaitTimeout = 2 * time.Second
)

//go:embed decide.lua
var scriptText string

var script = redis.NewScript(scriptText)

var errNotReplicated = errors.New("too few replicas acknowledged the decision in time")

// NewClient returns a client with the settings that suit a gate.
func NewClient(address string) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr:             address,
		PoolSize:         poolSize,
		PipelinePoolSize: poolSize,
		// RESP2 avoids a check for push messages on each command.
		Protocol:        2,
		DisableIdentity: true,
	})
}

// Gate decides requests in Redis, with one bucket for each principal.
type Gate struct {
	Redis           redis.Cmdable
	CapacityUnits   int64
	RefillPerSecond int64
	// Window is how long a request id is remembered.
	Window time.Duration
	// WaitReplicas is the number of replicas that must acknowledge a decision before it is returned.
	WaitReplicas int
	// WaitTimeout bounds that wait: 2 s by default.
	WaitTimeout time.Duration
}

// Verdict is quorumgate's verdict without the receipt, which Redis has no ledger for.
type Verdict struct {
	Outcome             string `json:"outcome"`
	Allowed             bool   `json:"allowed"`
	RemainingUnits      int64  `json:"remaining_units"`
	RemainingMilliunits int64  `json:"remaining_milliunits"`
	DecidedAtMs         int64  `json:"decided_at_ms"`
	Replayed            bool   `json:"replayed"`
	RetryAfterMs        int64  `json:"retry_after_ms"`
	Limit               string `json:"limit"`
	Tier                string `json:"tier"`
	PolicyVersion       int64  `json:"policy_version"`
}

// Decide returns a verdict for each request. All of them, and the one WAIT that
// covers them, take a single round trip.
func (g *Gate) Decide(ctx context.Context, requests ...api.ConsumeRequest) ([]Verdict, error) {
	replies, err := g.sendRequests(ctx, requests)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		if err = script.Load(ctx, g.Redis).Err(); err == nil {
			replies, err = g.sendRequests(ctx, requests)
		}
	}
	if err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(requests))
	for i, reply := range replies {
		numbers, err := reply.Int64Slice()
		if err != nil {
			return nil, fmt.Errorf("reading the script's reply: %w", err)
		}
		verdicts[i] = g.buildVerdict(requests[i].CostUnits, [4]int64(numbers))
	}
	return verdicts, nil
}

func (g *Gate) sendRequests(ctx context.Context, requests []api.ConsumeRequest) ([]*redis.Cmd, error) {
	if len(requests) == 1 && g.WaitReplicas == 0 {
		reply := g.runScript(ctx, g.Redis, &requests[0])
		return []*redis.Cmd{reply}, reply.Err()
	}
	// WAIT covers the writes of its own connection, which a pipeline keeps throughout.
	pipeline := g.Redis.Pipeline()
	replies := make([]*redis.Cmd, len(requests))
	for i := range requests {
		replies[i] = g.runScript(ctx, pipeline, &requests[i])
	}
	var wait *redis.Cmd
	if g.WaitReplicas > 0 {
		wait = pipeline.Do(ctx, "wait", g.WaitReplicas, cmp.Or(g.WaitTimeout, defaultWaitTimeout).Milliseconds())
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	if wait != nil {
		if acknowledged, err := wait.Int(); err != nil || acknowledged < g.WaitReplicas {
			return nil, cmp.Or(err, errNotReplicated)
		}
	}
	return replies, nil
}

func (g *Gate) runScript(ctx context.Context, on redis.Scripter, request *api.ConsumeRequest) *redis.Cmd {
	// Identifiers hold no control characters, so these keys cannot collide.
	bucket := request.TenantID + "\x00" + request.PrincipalID
	return script.EvalSha(ctx, on, []string{bucket, bucket + "\x00" + request.RequestID},
		g.CapacityUnits, g.RefillPerSecond, request.CostUnits, g.Window.Milliseconds())
}

func (g *Gate) buildVerdict(costUnits int64, reply [4]int64) Verdict {
	passed, leftMilliunits, decidedAtMs, replayed := reply[0] == 1, reply[1], reply[2], reply[3] == 1
	verdict := Verdict{
		Outcome:             api.OutcomePass,
		Allowed:             passed,
		RemainingUnits:      leftMilliunits / 1000,
		RemainingMilliunits: leftMilliunits,
		DecidedAtMs:         decidedAtMs,
		Replayed:            replayed,
		Limit:               "base",
		Tier:                "free",
		PolicyVersion:       1,
	}
	if !passed {
		verdict.Outcome = api.OutcomeFail
		verdict.RetryAfterMs = (costUnits*1000 - leftMilliunits + g.RefillPerSecond - 1) / g.RefillPerSecond
	}
	return verdict
}
