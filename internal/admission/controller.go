package admission

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission/identity"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

// maxConcurrentDecompressions is small because a few kilobytes can expand to modelapi.MaxDecompressedBytes.
const maxConcurrentDecompressions = 2

// Cluster is the part of cluster.Node that a Controller uses.
type Cluster interface {
	View() *fsm.View
	FetchLatestView() (*fsm.View, error)
	Tokens() fsm.TokenSet
	NotReadyReason() string
	HasRequestRecord(request *fsm.Request) bool
	HasKeyTombstone(secretSHA256 *fsm.Digest) bool
	NewDeadline() time.Time
	NowMs() int64
	Submit(deadline time.Time, buildProposal func(*fsm.View) fsm.Proposal) (cluster.SubmitResult, error)
}

// Options configures a Controller.
type Options struct {
	Cluster  Cluster
	ErrorLog ErrorLog
	Logger   *slog.Logger
	// MaxDelayedRequests bounds the forwarded requests that wait for a leaky_bucket delay.
	MaxDelayedRequests int

	// ObserveDecisions, if set, receives the decisions of each call once their outcomes are
	// final. duration excludes any leaky_bucket delay. It must not retain decisions.
	ObserveDecisions func(decisions []Decision, duration time.Duration)
	// ObserveTokenRejection, if set, is called when an end client's token fails verification.
	ObserveTokenRejection func(providerName, reason string)
	// EditRequest, if set, can modify each command before it is proposed, to inject faults.
	EditRequest func(*fsm.Request)
}

// Controller is a node's admission controller. It is safe for concurrent use.
//
// The deadline of a method's context shortens the cluster's proposal timeout.
// Cancellation ends only a leaky_bucket delay, because a proposal cannot be withdrawn.
// Every error that a method returns is an *Error.
type Controller struct {
	options            Options
	resolver           *identity.Resolver
	shedder            shedder
	shedRecordLimiter  *rate.Limiter
	tokenLookupLimiter *rate.Limiter
	limitIndex         atomic.Pointer[limitIndex]
	// decompressionSlots is a semaphore for the compressed bodies whose cost is being estimated.
	decompressionSlots chan struct{}

	delaySlots *delaySlots
	// errDelayLimit is the error of a request that found no delay slot and was not charged.
	errDelayLimit *Error
	// shutdownDeadline may be read once shutdownStarted is closed.
	shutdownStarted  chan struct{}
	shutdownDeadline time.Time
}

// New returns a Controller. Call Close to release it.
func New(options Options) *Controller {
	slots := newDelaySlots(options.MaxDelayedRequests)
	return &Controller{
		options:            options,
		resolver:           identity.NewResolver(options.Logger, options.ObserveTokenRejection),
		shedRecordLimiter:  rate.NewLimiter(maxShedRecordsPerSecond, maxShedRecordsPerSecond),
		tokenLookupLimiter: rate.NewLimiter(maxTokenLookupsPerSecond, maxTokenLookupsPerSecond),
		decompressionSlots: make(chan struct{}, maxConcurrentDecompressions),
		delaySlots:         slots,
		errDelayLimit:      slots.newLimitError(false),
		shutdownStarted:    make(chan struct{}),
	}
}

// Close cancels all calls to identity providers.
func (c *Controller) Close() { c.resolver.Close() }

// IsSaturated reports whether every request would be shed, so a front end can skip reading a batch.
func (c *Controller) IsSaturated() bool { return c.shedder.isSaturated() }

// DecideRequest returns the verdict for request, and charges its cost if that is PASS.
// A denial is a Result, not an error. The caller applies the Result's DelayMs.
func (c *Controller) DecideRequest(ctx context.Context, token APIToken, request Request) (*fsm.Result, error) {
	s := submissionPool.Get().(*submission)
	s.single[0].Request = request
	c.validateAndDecide(ctx, s, token, s.single[:])
	outcome := s.single[0].Outcome
	s.returnToPool()
	return outcome.unpack()
}

// ReserveCost is DecideRequest for an estimated cost, which SettleReservation later corrects.
func (c *Controller) ReserveCost(ctx context.Context, token APIToken, request Request) (*fsm.Result, error) {
	request.Reserve = true
	return c.DecideRequest(ctx, token, request)
}

// DecideBatch decides each Request in order and independently, and sets its Outcome.
// An element whose Err is already set is only recorded.
func (c *Controller) DecideBatch(ctx context.Context, token APIToken, decisions []Decision) {
	s := submissionPool.Get().(*submission)
	c.validateAndDecide(ctx, s, token, decisions)
	s.returnToPool()
}

func (c *Controller) validateAndDecide(ctx context.Context, s *submission, token APIToken, decisions []Decision) {
	startTime := time.Now()
	s.controller, s.token, s.deadline, s.decisions = c, token, c.computeDeadline(ctx), decisions
	for i := range decisions {
		if decision := &decisions[i]; decision.Err == nil {
			decision.Err = decision.Request.validate()
		}
	}
	s.decideAll()
	c.recordOutcomes(decisions, time.Since(startTime))
}

// computeDeadline returns the earlier of the cluster's proposal deadline and that of ctx.
func (c *Controller) computeDeadline(ctx context.Context) time.Time {
	deadline := c.options.Cluster.NewDeadline()
	if contextDeadline, hasDeadline := ctx.Deadline(); hasDeadline && contextDeadline.Before(deadline) {
		return contextDeadline
	}
	return deadline
}
