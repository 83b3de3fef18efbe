package identity

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// clockSkew is the tolerance for the claim nbf. The claim exp has no tolerance.
const clockSkew = time.Minute

// claims is a JWT payload or an introspection response, which use the same claim names. Values are
// kept as raw JSON, so that a long numeric ID loses no digits.
type claims map[string]jsontext.Value

// parseClaims rejects duplicate names, which another parser could resolve differently.
func parseClaims(text []byte) (claims, error) {
	var c claims
	err := json.Unmarshal(text, &c)
	return c, err
}

// getString returns the string or integer of a top-level claim, or "".
func (c claims) getString(name string) string { return parseScalar(c[name]) }

// findIdentifier returns the string or integer at path, or "". A list of one
// element is unwrapped, and a longer list yields "".
func (c claims) findIdentifier(path []string) string {
	for _, name := range path[:len(path)-1] {
		c, _ = parseClaims(unwrapSingleElement(c[name]))
	}
	return parseScalar(unwrapSingleElement(c[path[len(path)-1]]))
}

func unwrapSingleElement(raw jsontext.Value) jsontext.Value {
	var elements []jsontext.Value
	if raw.Kind() == '[' && json.Unmarshal(raw, &elements) == nil && len(elements) == 1 {
		return elements[0]
	}
	return raw
}

func parseScalar(raw jsontext.Value) string {
	if raw.Kind() == '0' && !strings.ContainsAny(string(raw), ".eE") {
		return string(raw)
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		return ""
	}
	return text
}

// hasAudience reports whether the claim, a string or a list, has one of audiences.
func (c claims) hasAudience(claimName string, audiences []string) bool {
	var actualAudiences []string
	if json.Unmarshal(c[claimName], &actualAudiences) != nil {
		actualAudiences = []string{c.getString(claimName)}
	}
	return slices.ContainsFunc(actualAudiences,
		func(audience string) bool { return slices.Contains(audiences, audience) })
}

// isRefreshToken checks the claims in which providers state a token's type.
// RFC 7662 lets a provider ignore token_type_hint, so the hint filters nothing.
func (c claims) isRefreshToken() bool {
	for _, name := range [...]string{"token_use", "token_type", "typ"} {
		switch strings.ToLower(c.getString(name)) {
		case "refresh_token", "refresh", "offline":
			return true
		}
	}
	return false
}

// checkValidityPeriod checks the claims nbf and exp, and returns the earlier of exp and now+maxAge.
func (c claims) checkValidityPeriod(now time.Time, maxAge time.Duration) (expiresAt time.Time, reason rejectionReason) {
	// getSecondsUntil returns fallback for an absent claim. ok is false if the claim is not a
	// number.
	getSecondsUntil := func(name string, fallback time.Duration) (seconds float64, ok bool) {
		raw := c[name]
		if raw == nil {
			return fallback.Seconds(), true
		}
		ok = raw.Kind() == '0' && json.Unmarshal(raw, &seconds) == nil
		return seconds - float64(now.Unix()) - float64(now.Nanosecond())/1e9, ok
	}
	secondsToStart, startOK := getSecondsUntil("nbf", 0)
	secondsToExpiry, expiryOK := getSecondsUntil("exp", maxAge)
	switch {
	case !startOK || !expiryOK:
		return now, reasonMalformed
	case secondsToExpiry <= 0:
		return now, reasonExpired
	case secondsToStart > clockSkew.Seconds():
		return now, reasonNotYetValid
	}
	return now.Add(time.Duration(min(secondsToExpiry, maxAge.Seconds())*1000) * time.Millisecond), reasonNone
}

func (c claims) extractIdentity(provider policy.Provider, token credential) Identity {
	resolveBinding := func(binding policy.Binding) string {
		if len(binding.Claim) == 0 {
			return binding.Constant
		}
		return c.findIdentifier(binding.Claim)
	}
	return Identity{
		Tenant:    resolveBinding(provider.Tenant),
		Principal: resolveBinding(provider.Principal),
		SessionID: resolveBinding(provider.Session),
		Receipt:   token.digest,
	}.discardIfInvalid()
}
