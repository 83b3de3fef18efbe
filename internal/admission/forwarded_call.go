package admission

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission/identity"
	"github.com/quorumgate/quorumgate/internal/modelapi"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// gatewayIDLevel is the cluster level from which a gateway's request id is keyed by credentials.
const gatewayIDLevel = 2

// The possible Fields of a forwarded request's command, encoded once.
var (
	gatewayIDFields           = fsm.Fields("").WithInt(fsm.FieldGatewayID, 1)
	failedAuthFields          = fsm.Fields("").WithInt(fsm.FieldFailedAuthentication, 1)
	failedAuthGatewayIDFields = gatewayIDFields.WithInt(fsm.FieldFailedAuthentication, 1)
)

var (
	errIdentityRequired    = NewError(CodeIdentityRequired, "a valid API key or token is required")
	errProviderUnavailable = NewError(CodeProviderUnavailable, "%v", identity.ErrUnavailable)
	errAmbiguousCaller     = NewInputError("%v", identity.ErrAmbiguous)
	errAmbiguousRoute      = NewInputError(
		"the method, host or path matches routes with different limits or tenants; send it in its canonical form")
	errProtocolUpgrade = NewInputError(
		"WebSocket and other protocol upgrades are not supported; send plain HTTP requests")

	// errExempt marks an exempt request, which is confirmed like a rejection. It is never returned.
	errExempt = new(Error)
)

// forwardedCall is the pooled state of one call of DecideForwarded.
type forwardedCall struct {
	ForwardedRequest
	controller *Controller
	submission submission
	// lookupContext bounds the waits for identity providers and for a decompression slot.
	lookupContext lazyDeadlineContext
	delaySlot     delaySlot
	generatedID   string
	// fingerprint stays zero unless the gateway supplies the request id. A generated id cannot be reused.
	fingerprint uint64
	requestAnalysis
}

// requestAnalysis holds the values derived from a forwarded request under one View.
type requestAnalysis struct {
	view                  *fsm.View
	authenticationReceipt fsm.Digest
	// routes lists every route that the request can resolve to.
	routes []*policy.Route
	// rejection is set if view rejects or exempts the request, which then has no cost.
	rejection *Error
	// dependsOnMissingKey is true if adding an API key could change the caller's identity.
	dependsOnMissingKey bool
	// unknownKeyCount is the number of credentials that match no API key, and unknownKeys has their digests.
	unknownKeyCount int
	unknownKeys     [len(policy.APIKeyHeaders)]fsm.Digest
	revokedKey      *fsm.APIKey
	// credentialHash and hasCredentials cover all credentials sent, verified or not.
	credentialHash                          uint32
	hasCredentials, hasFailedAuthentication bool
}

func (call *forwardedCall) decision() *Decision { return &call.submission.single[0] }

// analyzeRequest derives call.requestAnalysis and the decision's Request from view.
func (call *forwardedCall) analyzeRequest(view *fsm.View) {
	call.requestAnalysis = requestAnalysis{view: view}
	decision := call.decision()
	if view.Policy == nil {
		decision.Request = Request{TenantID: policy.DefaultTenant, RequestID: call.generateRequestID()}
		call.rejection = ErrNoPolicy
		return
	}
	current := view.Policy.Policy
	gateway := current.Gateway(call.submission.token.Name)
	requestID, isGenerated := call.selectRequestID(&gateway)
	call.routes = current.FindReachableRoutes(call.Request)
	estimate, _ := modelapi.FindHighestCost(call.routes, modelapi.Body{}) // It cannot fail without a body.
	caller, resolveErr := call.resolveCaller(current, &gateway)

	switch {
	case isProtocolUpgrade(&call.Request):
		call.rejection = errProtocolUpgrade
	case len(call.Body) == 0 && current.IsExemptPreflight(call.Request):
		call.rejection = errExempt
	case errors.Is(resolveErr, identity.ErrAmbiguous):
		call.rejection = errAmbiguousCaller
	case resolveErr != nil:
		call.rejection = errProviderUnavailable
	case caller.IsAnonymous() && (estimate.RequireIdentity || call.revokedKey != nil ||
		identity.HasGeneratedKey(call.Header) || call.hasPurgedKey()):
		call.rejection = errIdentityRequired
	case len(call.routes) > 1 &&
		(current.HaveDifferentLimits(call.routes) || caller.IsAnonymous() && haveDifferentTenants(call.routes)):
		call.rejection = errAmbiguousRoute
	case len(call.Body) > 0:
		// This case is last, so that a rejected request never has its body parsed.
		call.rejection = call.estimateBodyCost(&estimate)
	}
	if caller.IsAnonymous() {
		caller.Tenant = estimate.Route.Tenant
		if call.revokedKey != nil && view.Level < gatewayIDLevel {
			// A verdict from before the revocation is stored under the key's principal.
			caller.Tenant, caller.Principal = call.revokedKey.TenantID, call.revokedKey.PrincipalID
		}
	}
	if call.rejection != nil {
		estimate.Units = 0
	}
	call.authenticationReceipt, decision.hasGeneratedID = caller.Receipt, isGenerated
	decision.Request = Request{
		TenantID: caller.Tenant, PrincipalID: caller.Principal, APIKeyID: caller.KeyID, SessionID: caller.SessionID,
		RequestID: requestID, Route: estimate.Route.Name, Model: estimate.Model, CostUnits: estimate.Units,
	}
}

// resolveCaller verifies the request's credentials, and sets the credential fields of call.requestAnalysis.
func (call *forwardedCall) resolveCaller(current *policy.Policy, gateway *policy.Gateway) (identity.Identity, error) {
	caller, err := call.controller.resolver.Resolve(&call.lookupContext, current, *gateway, call.Header, call.findKey)
	call.credentialHash, call.hasCredentials = identity.HashCredentials(current, gateway, call.Header)
	call.hasFailedAuthentication = call.hasCredentials && (errors.Is(err, identity.ErrAmbiguous) ||
		err == nil && (caller.IsAnonymous() || call.hasInvalidSecondKey(current, &caller)))
	// A verified provider token counts as one unknown key, but adding a key cannot affect it.
	call.dependsOnMissingKey = call.unknownKeyCount > 1 || call.unknownKeyCount == 1 &&
		(caller.IsAnonymous() || caller.KeyID != "" || slices.ContainsFunc(current.Providers, usesOtherHeader))
	return caller, err
}

// hasInvalidSecondKey reports whether an invalid API key accompanies the valid credential of
// caller. Beside a provider's token only a generated key counts, because SDKs send placeholders.
func (call *forwardedCall) hasInvalidSecondKey(current *policy.Policy, caller *identity.Identity) bool {
	if call.unknownKeyCount == 0 && call.revokedKey == nil {
		return false
	}
	for _, name := range policy.APIKeyHeaders {
		secret := call.Header.Get(name)
		if scheme, token, _ := strings.Cut(secret, " "); strings.EqualFold(scheme, "Bearer") {
			secret = strings.TrimSpace(token)
		} else if name == "Authorization" {
			continue
		}
		readsHeader := func(provider policy.Provider) bool { return provider.Header == name }
		isKey := strings.HasPrefix(secret, identity.GeneratedKeyPrefix) ||
			secret != "" && caller.KeyID != "" && !slices.ContainsFunc(current.Providers, readsHeader)
		if !isKey {
			continue
		}
		digest := fsm.ComputeDigest(secret)
		if _, isActive := call.view.Keys.Find(&digest); !isActive {
			return true
		}
	}
	return false
}

// hasPurgedKey reports whether an unknown credential is a purged API key. It takes the
// state machine's lock for each one, so it is the last check of an anonymous caller.
func (call *forwardedCall) hasPurgedKey() bool {
	for i := range call.unknownKeyCount {
		if call.controller.options.Cluster.HasKeyTombstone(&call.unknownKeys[i]) {
			return true
		}
	}
	return false
}

// findKey is an identity.KeyLookup that also records unknown and revoked keys.
func (call *forwardedCall) findKey(digest [sha256.Size]byte) (tenantID, principalID, keyID string, found bool) {
	switch key, isActive := call.view.Keys.Find((*fsm.Digest)(&digest)); {
	case isActive:
		return key.TenantID, key.PrincipalID, key.ID, true
	case key == nil:
		call.unknownKeys[call.unknownKeyCount] = digest
		call.unknownKeyCount++
	case call.revokedKey == nil:
		call.revokedKey = key
	}
	return "", "", "", false
}

// estimateBodyCost replaces estimate with that of the body, if one of the routes has a cost rule.
func (call *forwardedCall) estimateBodyCost(estimate *modelapi.Estimate) *Error {
	if !slices.ContainsFunc(call.routes, func(route *policy.Route) bool { return route.CostRule != nil }) {
		return nil
	}
	if len(call.Header["Content-Encoding"]) > 0 {
		select {
		case call.controller.decompressionSlots <- struct{}{}:
			defer func() { <-call.controller.decompressionSlots }()
		case <-call.lookupContext.Done():
			return ErrOverloaded
		}
	}
	bodyEstimate, err := modelapi.FindHighestCost(call.routes, modelapi.Body{Bytes: call.Body, Header: call.Header})
	if err != nil {
		return convertEstimateError(err)
	}
	*estimate = bodyEstimate
	return nil
}

// selectRequestID uses the gateway's request id header only if it has exactly one
// value. With two values, one of them came from the end client.
func (call *forwardedCall) selectRequestID(gateway *policy.Gateway) (requestID string, isGenerated bool) {
	values := call.Header[gateway.RequestIDHeader]
	if len(values) != 1 || policy.CheckIdentifier(values[0]) != nil {
		return call.generateRequestID(), true
	}
	if call.fingerprint == 0 {
		gatewayName := call.submission.token.Name
		call.fingerprint = computeFingerprint(0, gatewayName, call.Method, call.Host, call.URI, hashBody(call.Body))
	}
	return values[0], false
}

// generateRequestID returns the same random id each time that it is called on call.
func (call *forwardedCall) generateRequestID() string {
	if call.generatedID == "" {
		call.generatedID = rand.Text()
	}
	return call.generatedID
}

// buildCommand is commandBuilder.buildCommand for a forwarded request.
func (call *forwardedCall) buildCommand(view *fsm.View, builder *commandBuilder) {
	if view != call.view {
		call.analyzeRequest(view)
	}
	controller, decision, command := call.controller, call.decision(), &builder.command
	builder.copyRequestFields(&decision.Request)
	command.Authentication = call.authenticationReceipt
	if builder.matcher.hasRules() {
		command.RuleMatches = builder.matcher.matchForwarded(call, command)
	}
	call.setFingerprintAndFields(command)
	decision.pendingErr = call.rejection
	// The delay slot is acquired first, so that a request is never charged for a delay that it cannot wait for.
	if call.rejection != nil || !controller.loadLimitIndex(view).canDelay(call.routes) ||
		controller.delaySlots.acquireSlot(&call.delaySlot, &decision.Request) {
		return
	}
	if view.Level >= fsm.FieldNoDelay.Definition().MinLevel {
		// The state machine then rejects the request only if it would be delayed.
		command.Fields = command.Fields.WithInt(fsm.FieldNoDelay, 1)
	} else {
		command.CostUnits, decision.pendingErr = 0, controller.errDelayLimit
	}
}

// setFingerprintAndFields requires that command.RuleMatches is set.
func (call *forwardedCall) setFingerprintAndFields(command *fsm.Request) {
	isFailureCounted := call.hasFailedAuthentication && call.view.Rules.MatchesAuthenticationRule(command.RuleMatches)
	command.Fingerprint, command.Fields = call.fingerprint, ""
	switch {
	case !call.decision().hasGeneratedID && call.view.Level >= gatewayIDLevel:
		command.Fingerprint = fsm.CombineFingerprints(call.credentialHash, call.fingerprint)
		command.Fields = gatewayIDFields
		if isFailureCounted {
			command.Fields = failedAuthGatewayIDFields
		}
	case isFailureCounted:
		command.Fields = failedAuthFields
	}
}

// usesOtherHeader reports whether provider's token can accompany an API key in Authorization.
func usesOtherHeader(provider policy.Provider) bool {
	return provider.Cookie != "" || provider.Header != "Authorization"
}

func haveDifferentTenants(routes []*policy.Route) bool {
	return slices.ContainsFunc(routes, func(route *policy.Route) bool { return route.Tenant != routes[0].Tenant })
}

// isProtocolUpgrade reports whether request opens a connection that could carry many
// calls for the cost of one. nginx and Traefik do not forward the hop-by-hop Upgrade
// header, but do forward the Sec-WebSocket headers.
func isProtocolUpgrade(request *policy.Request) bool {
	header := request.Header
	return len(header["Upgrade"]) > 0 || len(header["Sec-Websocket-Key"]) > 0 ||
		len(header["Sec-Websocket-Version"]) > 0 || strings.EqualFold(request.Method, "CONNECT")
}
