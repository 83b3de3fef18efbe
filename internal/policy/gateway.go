package policy

import (
	"net/http"
	"regexp"
)

const (
	maxGateways   = 256
	maxAddressHop = 16
)

// Gateway configures which request headers are trusted from the holder of one API token. Header
// names are in canonical form. An empty name means that no header is trusted for that purpose.
type Gateway struct {
	// Name is the name of the gateway's API token.
	Name                string
	RequestIDHeader     string
	ClientAddressHeader string
	// Identity is nil unless the gateway authenticates callers itself.
	Identity *AssertedIdentity
	// DenialStatus is 429, or 403 for a gateway that relays only 401 and 403.
	DenialStatus int
	Signals      SignalTrust
}

// AssertedIdentity names the headers in which a gateway passes the identity of a caller that it has
// authenticated.
type AssertedIdentity struct {
	// One of Tenant and TenantHeader is set.
	Tenant          string
	TenantHeader    string
	PrincipalHeader string
	SessionHeader   string
}

// Gateway returns the settings for the token named tokenName. A token that the policy does not list
// gets defaults that trust no header.
func (p *Policy) Gateway(tokenName string) Gateway {
	for _, gateway := range p.Gateways {
		if gateway.Name == tokenName {
			return gateway
		}
	}
	return Gateway{
		Name:         tokenName,
		DenialStatus: http.StatusTooManyRequests,
		Signals:      SignalTrust{MaxAgeMs: defaultSignalAgeMs},
	}
}

func readGateways(section value) []Gateway {
	var gateways []Gateway
	for _, e := range section.readMapping(maxGateways).entries {
		e.reportError(CheckIdentifier(e.key))
		fields := e.readFields("request_id_header", "client_address_header", "client_address_hop", "identity",
			"denial_status", "signals")
		trust := readSignalTrust(fields.get("signals"))
		if hop := fields.get("client_address_hop"); hop.isPresent() {
			hop.requireLevel(2, "client_address_hop")
			trust.AddressHop = int(hop.readInt(1, maxAddressHop))
		}
		gateways = append(gateways, Gateway{
			Name:                e.key,
			RequestIDHeader:     fields.get("request_id_header").readStringOr("", value.readHeaderName),
			ClientAddressHeader: fields.get("client_address_header").readStringOr("", value.readHeaderName),
			Signals:             trust,
			Identity:            readAssertedIdentity(fields.get("identity")),
			DenialStatus:        readDenialStatus(fields.get("denial_status")),
		})
	}
	return gateways
}

func readDenialStatus(v value) int {
	return [...]int{http.StatusTooManyRequests, http.StatusForbidden}[v.readEnum("429", "403")]
}

func readAssertedIdentity(section value) *AssertedIdentity {
	if !section.isPresent() {
		return nil
	}
	fields := section.readFields("tenant", "tenant_header", "principal_header", "session_header")
	fields.requireExactlyOne("tenant", "tenant_header")
	return &AssertedIdentity{
		Tenant:          fields.get("tenant").readStringOr("", value.readIdentifier),
		TenantHeader:    fields.get("tenant_header").readStringOr("", value.readHeaderName),
		PrincipalHeader: fields.get("principal_header").readHeaderName(),
		SessionHeader:   fields.get("session_header").readStringOr("", value.readHeaderName),
	}
}

var httpTokenPattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,128}$")

func (v value) readHTTPToken() string {
	token := v.readString()
	if !httpTokenPattern.MatchString(token) {
		v.reportTypeError("the name of a header or cookie")
	}
	return token
}

func (v value) readHeaderName() string {
	name := http.CanonicalHeaderKey(v.readHTTPToken())
	if name == "Quorumgate-Token" {
		v.reportErrorf("cannot be Quorumgate-Token, which carries the gateway's own secret")
	}
	return name
}
