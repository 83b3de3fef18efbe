package policy

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

const (
	maxProviders  = 16
	maxAudiences  = 16
	maxClaimDepth = 8
	maxURLBytes   = 2048

	// SecretEnvPrefix is the required prefix of every environment variable that a policy
	// references, so that a policy cannot read a node's other secrets.
	SecretEnvPrefix = "QUORUMGATE_INTROSPECTION_"
)

// APIKeyHeaders lists the headers in which the OpenAI, Anthropic, Azure and Google
// SDKs send an API key, in canonical form and in order of precedence.
var APIKeyHeaders = [...]string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// Provider configures an identity provider: how to verify an end client's token and derive an
// identity from it.
type Provider struct {
	Name string
	// The token is read from Header, which is in canonical form, or from Cookie. Exactly one is
	// set.
	Header, Cookie string
	// One of JWT and Introspection is set.
	JWT           *JWT
	Introspection *Introspection
	// Session is the zero Binding if tokens carry no session ID.
	Tenant, Principal, Session Binding
}

// Binding is the source of an identifier: a token claim or a constant.
type Binding struct {
	// Claim is the path to the claim through nested objects.
	Claim    []string
	Constant string
}

// JWT configures which JSON Web Tokens are accepted.
type JWT struct {
	// Issuer may contain the placeholder {tenantid}, which is replaced with the claim tid.
	Issuer    string
	Audiences []string
	// AudienceClaim names the claim that must contain one of Audiences.
	AudienceClaim string
	Algorithms    []string
	JWKSURL       string
}

// Introspection configures the RFC 7662 endpoint that verifies opaque tokens.
type Introspection struct {
	URL      string
	ClientID string
	// ClientSecretEnv names the nodes' environment variable that holds the secret.
	ClientSecretEnv string
	// TokenPrefix restricts the tokens that are sent to this provider to those with the prefix.
	TokenPrefix string
	// Audiences is empty if any audience is accepted.
	Audiences []string
	// AudienceClaim names the claim that must contain one of Audiences.
	AudienceClaim string
	CacheMs       int64
}

// jwtAlgorithms excludes HMAC, because a symmetric key cannot be published in a JWKS.
var jwtAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

var secretEnvPattern = regexp.MustCompile(`^` + SecretEnvPrefix + `[A-Z0-9_]{1,64}$`)

func readProviders(list value) []Provider {
	var providers []Provider
	usedNames := map[string]bool{}
	for _, item := range list.readList(0, maxProviders) {
		provider := readProvider(item, usedNames)
		for _, earlier := range providers {
			if provider.sharesTokensWith(earlier) {
				item.reportErrorf("would receive the tokens of provider %q: "+
					"give each its own header, cookie or token_prefix",
					earlier.Name)
			}
		}
		providers = append(providers, provider)
	}
	return providers
}

func (p Provider) sharesTokensWith(other Provider) bool {
	a, b := p.Introspection, other.Introspection
	return a != nil && b != nil && p.Header == other.Header && p.Cookie == other.Cookie &&
		(strings.HasPrefix(a.TokenPrefix, b.TokenPrefix) || strings.HasPrefix(b.TokenPrefix, a.TokenPrefix))
}

func readProvider(item value, usedNames map[string]bool) Provider {
	fields := item.readFields("name", "header", "cookie", "jwt", "introspection", "tenant", "principal", "session")
	fields.requireExactlyOne("jwt", "introspection")
	provider := Provider{
		Name:          fields.get("name").readUniqueName(usedNames),
		JWT:           readJWT(fields.get("jwt")),
		Introspection: readIntrospection(fields.get("introspection")),
		Tenant:        readBinding(fields.get("tenant")),
		Principal:     Binding{Claim: []string{"sub"}},
	}
	if cookie := fields.get("cookie"); cookie.isPresent() {
		fields.requireExactlyOne("header", "cookie")
		provider.Cookie = cookie.readHTTPToken()
	} else {
		provider.Header = fields.get("header").readStringOr("Authorization", value.readHeaderName)
	}
	if principal := fields.get("principal"); principal.isPresent() {
		provider.Principal = readBinding(principal)
	}
	if session := fields.get("session"); session.isPresent() {
		provider.Session = readBinding(session)
	}
	return provider
}

// readBinding rejects a bare string, which could mean either a claim or a constant.
func readBinding(v value) Binding {
	if _, ok := v.node.(*ast.MappingNode); !ok {
		v.reportTypeError("{claim: NAME} or {value: CONSTANT}")
	}
	fields := v.readFields("claim", "value")
	fields.requireExactlyOne("claim", "value")
	return Binding{
		Claim:    fields.get("claim").readStringSet(maxClaimDepth, value.readIdentifier),
		Constant: fields.get("value").readStringOr("", value.readIdentifier),
	}
}

func readJWT(section value) *JWT {
	if !section.isPresent() {
		return nil
	}
	fields := section.readFields("issuer", "audience", "audience_claim", "algorithms", "jwks_url")
	algorithm := func(v value) string { return jwtAlgorithms[v.readEnum(jwtAlgorithms...)] }
	return &JWT{
		Issuer:        fields.get("issuer").readIdentifier(),
		Audiences:     fields.getRequired("audience").readStringSet(maxAudiences, value.readIdentifier),
		AudienceClaim: readAudienceClaim(fields),
		Algorithms:    fields.getRequired("algorithms").readStringSet(len(jwtAlgorithms), algorithm),
		JWKSURL:       fields.get("jwks_url").readProviderURL(),
	}
}

func readIntrospection(section value) *Introspection {
	if !section.isPresent() {
		return nil
	}
	fields := section.readFields("url", "client_id", "client_secret_env", "token_prefix", "audience", "audience_claim",
		"cache_for")
	secretEnv := fields.get("client_secret_env")
	// The error omits the value, which may be the secret itself.
	if !secretEnvPattern.MatchString(secretEnv.readString()) {
		secretEnv.reportErrorf("must name an environment variable of the nodes that starts with %s "+
			"and continues with 1 to 64 uppercase letters, digits or '_'", SecretEnvPrefix)
	}
	return &Introspection{
		URL:             fields.get("url").readProviderURL(),
		ClientID:        fields.get("client_id").readIdentifier(),
		ClientSecretEnv: secretEnv.readString(),
		TokenPrefix:     fields.get("token_prefix").readStringOr("", value.readIdentifier),
		Audiences:       fields.get("audience").readStringSet(maxAudiences, value.readIdentifier),
		AudienceClaim:   readAudienceClaim(fields),
		CacheMs:         fields.get("cache_for").readDurationMsOr(30*secondMs, secondMs, hourMs),
	}
}

func readAudienceClaim(fields mapping) string {
	claim := fields.get("audience_claim")
	if claim.isPresent() {
		claim.requireLevel(2, "audience_claim")
		fields.getRequired("audience")
	}
	return claim.readStringOr("aud", value.readIdentifier)
}

func (v value) readProviderURL() string {
	text := v.readString()
	parsed, err := url.Parse(text)
	if err != nil || len(text) > maxURLBytes || parsed.Hostname() == "" || parsed.User != nil ||
		parsed.Scheme != "https" && (parsed.Scheme != "http" || !isLoopback(parsed.Hostname())) {
		v.reportErrorf("must be an https URL, or an http URL on loopback, with no user name or password")
	}
	return text
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
