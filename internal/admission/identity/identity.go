package identity

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// Version is incremented whenever the same credentials could resolve to a different identity.
const Version = 2

// GeneratedKeyPrefix starts the secret of every API key that quorumgate generates.
const GeneratedKeyPrefix = "qgk_"

// ErrUnavailable means that a credential could not be verified because of a provider failure. The
// cause is only logged, so the error is safe to return to an end client.
var ErrUnavailable = errors.New("an identity provider is unavailable")

// ErrAmbiguous means that the credentials are duplicated or conflict, so a backend could
// authenticate a different caller than the one that is charged.
var ErrAmbiguous = errors.New("the request repeats a credential, or has the credentials of two callers; send only one")

// maxTokenBytes is the maximum length of a credential. A longer one is ignored.
const maxTokenBytes = 16 << 10

// maxCookieValues is the maximum number of distinct values of one cookie that are verified.
const maxCookieValues = 8

// Identity is an authenticated caller. The zero value is an anonymous caller.
type Identity struct {
	Tenant, Principal string
	// KeyID and SessionID are empty where the credential has none.
	KeyID, SessionID string
	// Receipt is a digest that identifies the credential without revealing it.
	Receipt [sha256.Size]byte
}

// IsAnonymous reports whether no credential was verified.
func (id Identity) IsAnonymous() bool { return id.Principal == "" }

// mergeCaller sets *id to other if id is anonymous, and reports whether both are the same caller.
// Two different API keys are never the same caller, because each has its own limits.
func (id *Identity) mergeCaller(other Identity) bool {
	if id.IsAnonymous() {
		*id = other
	}
	return id.Tenant == other.Tenant && id.Principal == other.Principal &&
		(other.KeyID == "" || other.KeyID == id.KeyID)
}

// discardIfInvalid returns id, or the anonymous identity if a field fails policy.CheckIdentifier.
func (id Identity) discardIfInvalid() Identity {
	if policy.CheckIdentifier(id.Tenant) != nil || policy.CheckIdentifier(id.Principal) != nil ||
		id.SessionID != "" && policy.CheckIdentifier(id.SessionID) != nil {
		return Identity{}
	}
	return id
}

// KeyLookup finds an active API key by the SHA-256 digest of its secret.
type KeyLookup func(digest [sha256.Size]byte) (tenant, principal, keyID string, ok bool)

// credential is a token with its SHA-256 digest. The zero value means that there is no token.
type credential struct {
	token  string
	digest [sha256.Size]byte
}

func newCredential(token string) credential {
	if token == "" || len(token) > maxTokenBytes {
		return credential{}
	}
	// The buffer keeps the copy of a typical token on the stack.
	return credential{token, sha256.Sum256(append(make([]byte, 0, 2048), token...))}
}

// readHeaderCredential returns the token in the header name. The Bearer scheme is required in
// Authorization and optional in other headers. repeated is true if the header has more than one
// value.
func readHeaderCredential(header http.Header, name string) (c credential, repeated bool) {
	values := header[name]
	if len(values) != 1 {
		return credential{}, len(values) > 1
	}
	if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
		return newCredential(strings.TrimSpace(token)), false
	}
	if name == "Authorization" {
		return credential{}, false
	}
	return newCredential(values[0]), false
}

// appendCookieCredentials appends each distinct value of a cookie, which a browser
// sends once for each matching path and domain. It fails above maxCookieValues.
func appendCookieCredentials(credentials []credential, header http.Header, name string) ([]credential, error) {
	for _, cookie := range (&http.Request{Header: header}).CookiesNamed(name) {
		if c := newCredential(cookie.Value); c.token != "" && !slices.Contains(credentials, c) {
			if len(credentials) == maxCookieValues {
				return nil, ErrAmbiguous
			}
			credentials = append(credentials, c)
		}
	}
	return credentials, nil
}

// HasGeneratedKey reports whether an API key header holds a word with the prefix
// of the keys that the cluster generates, under any authentication scheme.
func HasGeneratedKey(header http.Header) bool {
	isDelimiter := func(r rune) bool { return strings.ContainsRune(" \t,\"'=", r) }
	for _, name := range policy.APIKeyHeaders {
		for _, value := range header[name] {
			for word := range strings.FieldsFuncSeq(value, isDelimiter) {
				if strings.HasPrefix(word, GeneratedKeyPrefix) {
					return true
				}
			}
		}
	}
	return false
}

func (c credential) lookUpAPIKey(lookup KeyLookup) Identity {
	if c.token == "" || lookup == nil {
		return Identity{}
	}
	tenant, principal, keyID, ok := lookup(c.digest)
	if !ok {
		return Identity{}
	}
	// An imported key may have low entropy, so the receipt is derived from its ID and not from its
	// digest.
	return Identity{
		Tenant:    tenant,
		Principal: principal,
		KeyID:     keyID,
		Receipt:   computeReceipt("api_key", keyID, tenant, principal),
	}
}

// readAssertedIdentity returns the identity in the gateway's identity headers. It ignores a header
// with several values, because the end client may have set one of them.
func readAssertedIdentity(gateway policy.Gateway, header http.Header) Identity {
	names := gateway.Identity
	if names == nil {
		return Identity{}
	}
	id := Identity{
		Tenant:    names.Tenant,
		Principal: signals.GetSingleHeader(header, names.PrincipalHeader),
		SessionID: signals.GetSingleHeader(header, names.SessionHeader),
	}
	if names.TenantHeader != "" {
		id.Tenant = signals.GetSingleHeader(header, names.TenantHeader)
	}
	id.Receipt = computeReceipt("gateway", gateway.Name, id.Tenant, id.Principal)
	return id.discardIfInvalid()
}

// computeReceipt hashes parts, each terminated by a NUL byte, which no identifier contains.
func computeReceipt(parts ...string) [sha256.Size]byte {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(append(text, part...), 0)
	}
	return sha256.Sum256(text)
}
