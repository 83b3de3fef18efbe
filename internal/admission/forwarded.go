package admission

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// ForwardedRequest is an end client's request as a gateway forwards it. The
// Controller derives the caller, route and cost from it.
type ForwardedRequest struct {
	policy.Request
	// Body is empty if the gateway sent none.
	Body []byte
	// BodyErr is set if the front end could not read the body. The request then gets
	// an id and is recorded with that error, and nothing is proposed.
	BodyErr *Error
}

// Caller identifies the sender of a request. Unknown fields are empty.
type Caller struct {
	TenantID, PrincipalID, APIKeyID string
	// Address is the end client's IP address, and CredentialStatus the reason that it is
	// anonymous. Both are set only for a forwarded request with an error, and are for operators.
	Address, CredentialStatus string
}

// Caller returns the identifiers of r's sender.
func (r *Request) Caller() Caller {
	return Caller{TenantID: r.TenantID, PrincipalID: r.PrincipalID, APIKeyID: r.APIKeyID}
}

// ForwardedResult is the outcome of a ForwardedRequest, with the values derived from it.
type ForwardedResult struct {
	Outcome
	RequestID string
	Caller    Caller
	CostUnits int64
}

var forwardedCallPool = sync.Pool{New: func() any { return new(forwardedCall) }}

// DecideForwarded identifies the caller of request, estimates its cost and decides it.
// If a leaky_bucket delays a PASS, it calls beforeDelay and then blocks for the delay.
// It does not use request.Body from then on, so beforeDelay can release that memory.
func (c *Controller) DecideForwarded(
	ctx context.Context, token APIToken, request *ForwardedRequest, beforeDelay func(delay time.Duration),
) ForwardedResult {
	startTime, call := time.Now(), forwardedCallPool.Get().(*forwardedCall)
	s, decision := &call.submission, call.decision()
	s.controller, s.token, s.deadline = c, token, c.computeDeadline(ctx)
	s.decisions, s.forwarded = s.single[:], call
	call.ForwardedRequest, call.controller, call.lookupContext.deadline = *request, c, s.deadline

	// The caller is resolved before load shedding, which counts by caller and must not
	// count a request while it waits for an identity provider.
	call.analyzeRequest(c.options.Cluster.View())
	if decision.Err = request.BodyErr; decision.Err == nil {
		s.decideAll()
	}
	if decision.Err == errExempt {
		decision.Err = nil
	}
	call.Body = nil
	call.lookupContext.stopTimer()
	duration := time.Since(startTime)

	if err := c.applyDelay(ctx, decision, &call.delaySlot, beforeDelay); err != nil {
		decision.Outcome = Outcome{Err: err}
	}
	c.delaySlots.releaseSlot(&call.delaySlot)
	c.recordOutcomes(s.decisions, duration)
	result := ForwardedResult{
		Outcome: decision.Outcome, Caller: decision.Request.Caller(),
		RequestID: decision.Request.RequestID, CostUnits: decision.Request.CostUnits,
	}
	if result.Err != nil {
		call.addCallerDiagnostics(&result.Caller)
	}
	*call = forwardedCall{}
	forwardedCallPool.Put(call)
	return result
}

// addCallerDiagnostics sets caller's Address and CredentialStatus, and the owner of a revoked key.
func (call *forwardedCall) addCallerDiagnostics(caller *Caller) {
	signed := call.view.Policy
	if signed == nil {
		return
	}
	gateway := signed.Gateway(call.submission.token.Name)
	values := signals.ReadHeaders(call.Header, &gateway, call.controller.readCalendarMs(call.view))
	if values.IP.IsValid() {
		caller.Address = values.IP.String()
	}
	switch key := call.revokedKey; {
	case caller.PrincipalID != "":
	case key != nil:
		caller.TenantID, caller.PrincipalID, caller.APIKeyID = key.TenantID, key.PrincipalID, key.ID
		caller.CredentialStatus = fmt.Sprintf("API key %q is revoked", key.ID)
	case call.unknownKeyCount > 0:
		caller.CredentialStatus = "the credential is not a known API key, and no identity provider verified it"
	default:
		caller.CredentialStatus = "the request has no verified credential"
	}
	if call.hasFailedAuthentication && call.revokedKey == nil {
		explanation := call.controller.resolver.ExplainRejection(signed.Policy, call.Header)
		caller.CredentialStatus = cmp.Or(explanation, caller.CredentialStatus)
	}
}
