package identity

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// rejectionLogInterval is the minimum time between log lines for one provider and reason.
const rejectionLogInterval = time.Minute

// RejectionObserver is called for each rejected token of a request that no credential identified.
type RejectionObserver func(providerName, reason string)

// rejectionReason is the reason why a token failed verification.
type rejectionReason uint8

const (
	reasonNone rejectionReason = iota
	reasonMalformed
	reasonIssuer
	reasonAlgorithm
	reasonNoExpiry
	reasonExpired
	reasonNotYetValid
	reasonRefreshToken
	reasonAudience
	reasonIdentityClaims
	reasonSignature
	reasonInactive
	reasonCount
)

var reasonNames = [reasonCount]string{
	reasonMalformed: "malformed", reasonIssuer: "issuer", reasonAlgorithm: "algorithm", reasonNoExpiry: "no_expiry",
	reasonExpired: "expired", reasonNotYetValid: "not_yet_valid", reasonRefreshToken: "refresh_token",
	reasonAudience: "audience", reasonIdentityClaims: "identity_claims", reasonSignature: "signature",
	reasonInactive: "inactive",
}

// rejection is one provider's negative result for one token of the current request.
type rejection struct {
	provider *provider
	token    string
	reason   rejectionReason
	// byIssuer is set when the token names this provider as its issuer.
	byIssuer bool
}

func isRejectedByIssuer(rejections []rejection, token string) bool {
	return slices.ContainsFunc(rejections, func(r rejection) bool { return r.byIssuer && r.token == token })
}

// reportRejections counts and logs rejections. Where a token names one provider as
// its issuer, the other providers' results are irrelevant and are omitted.
func (r *Resolver) reportRejections(rejections []rejection) {
	for _, rejected := range rejections {
		if !rejected.byIssuer && isRejectedByIssuer(rejections, rejected.token) {
			continue
		}
		settings, reasonName := &rejected.provider.settings, reasonNames[rejected.reason]
		if r.observeRejection != nil {
			r.observeRejection(settings.Name, reasonName)
		}
		nextLogTimeMs, nowMs := &rejected.provider.nextLogTimesMs[rejected.reason], r.now().UnixMilli()
		previousMs := nextLogTimeMs.Load()
		if nowMs >= previousMs && nextLogTimeMs.CompareAndSwap(previousMs, nowMs+rejectionLogInterval.Milliseconds()) {
			r.logger.Warn("token rejected", "provider", settings.Name, "reason", reasonName,
				"expected", describeRequirement(settings, rejected.reason))
		}
	}
}

// ExplainRejection describes why a provider rejected a token in header, or returns "".
// It reads only the results that Resolve has cached, and calls no provider.
func (r *Resolver) ExplainRejection(p *policy.Policy, header http.Header) string {
	var selected rejection
	authorization, _ := readHeaderCredential(header, "Authorization")
	for _, provider := range r.loadProviders(p) {
		credentials, _ := provider.appendCredentials(nil, header, authorization)
		for _, c := range credentials {
			result, _ := r.cache.GetIfPresent(cacheKey{provider.id, c.digest})
			// A token that is not a JWT may be a mistyped API key, which is unrelated to this
			// provider.
			isRelevant := result.reason != reasonNone && (result.reason != reasonMalformed || result.issuerMatches)
			if isRelevant && (selected.provider == nil || result.issuerMatches && !selected.byIssuer) {
				selected = rejection{provider: provider, reason: result.reason, byIssuer: result.issuerMatches}
			}
		}
	}
	if selected.provider == nil {
		return ""
	}
	settings := &selected.provider.settings
	return fmt.Sprintf("provider %q rejected the token (%s): expected %s",
		settings.Name, reasonNames[selected.reason], describeRequirement(settings, selected.reason))
}

// describeRequirement returns the requirement that a token failed. It includes only values from the
// policy, because the sender controls the claims of a rejected token.
func describeRequirement(settings *policy.Provider, reason rejectionReason) string {
	switch reason {
	case reasonIssuer:
		return fmt.Sprintf("claim iss equal to %q", settings.JWT.Issuer)
	case reasonAlgorithm:
		return fmt.Sprintf("header alg in %q", settings.JWT.Algorithms)
	case reasonNoExpiry, reasonExpired:
		return "claim exp later than this node's clock"
	case reasonNotYetValid:
		return fmt.Sprintf("claim nbf at most %v ahead of this node's clock", clockSkew)
	case reasonRefreshToken:
		return "an access token"
	case reasonAudience:
		const format = "claim %s (audience_claim) with one of %q"
		if settings.JWT != nil {
			return fmt.Sprintf(format, settings.JWT.AudienceClaim, settings.JWT.Audiences)
		}
		return fmt.Sprintf(format, settings.Introspection.AudienceClaim, settings.Introspection.Audiences)
	case reasonIdentityClaims:
		return fmt.Sprintf("one identifier in each of the claims for tenant %q, principal %q and session %q",
			settings.Tenant.Claim, settings.Principal.Claim, settings.Session.Claim)
	case reasonSignature:
		return "a signature by a key in jwks_url that is valid for the token's issuer"
	case reasonInactive:
		return `"active": true in the introspection response`
	}
	return "a well-formed token, with numbers in the claims exp and nbf"
}
