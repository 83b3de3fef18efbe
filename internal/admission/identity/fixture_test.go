package identity

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	startUnix = 1_800_000_000
	secretEnv = "QUORUMGATE_INTROSPECTION_TEST"

	jwtProvider = `
  - name: login
    jwt: {issuer: login, audience: api, algorithms: [EdDSA, RS256, ES256], jwks_url: "URL/jwks"}
    tenant: {claim: [org, id]}
    session: {claim: sid}`
	introspectionProvider = `
  - name: oauth
    introspection: {url: "URL/introspect", client_id: "gate:1", client_secret_env: ` + secretEnv + `, audience: api}
    tenant: {value: partners}`
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a Resolver with a fake clock and a mock provider on loopback.
type fixture struct {
	testing.TB
	resolver *Resolver
	policy   *policy.Policy
	server   *httptest.Server
	env      map[string]string
	log      lockedBuffer
	elapsed  atomic.Int64
	calls    atomic.Int64
	handler  atomic.Pointer[http.HandlerFunc]
}

type lockedBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func newFixture(t testing.TB, providers string) *fixture {
	f := &fixture{TB: t}
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.calls.Add(1)
		(*f.handler.Load())(w, r)
	}))
	t.Cleanup(f.server.Close)
	f.env = map[string]string{secretEnv: "s3cret&", secretEnv + "_URL": f.server.URL + "/introspect"}
	f.resolver = NewResolver(slog.New(slog.NewTextHandler(&f.log, nil)), nil)
	t.Cleanup(f.resolver.Close)
	f.resolver.now = func() time.Time { return time.Unix(startUnix, f.elapsed.Load()) }
	f.resolver.getenv = func(name string) string { return f.env[name] }
	f.setProviders(providers)
	f.publishKeys(firstKey)
	return f
}

func (f *fixture) setProviders(providers string) {
	f.policy = must(policy.Parse([]byte(`
version: 1
tiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/s}]}]
gateways:
  edge: {identity: {tenant_header: X-Org, principal_header: X-User, session_header: X-Session}}
  inner: {identity: {tenant: staff, principal_header: X-User}}
identity:` + strings.ReplaceAll(providers, "URL", f.server.URL))))
}

func (f *fixture) advanceClock(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fixture) setHandler(handler http.HandlerFunc) { f.handler.Store(&handler) }

func (f *fixture) setResponse(status int, body string) {
	f.setHandler(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})
}

func (f *fixture) publishKeys(keys ...signer) {
	public := []any{object{"kty": "unknown-type"}}
	for _, s := range keys {
		public = append(public, must(s.key.PublicKey()))
	}
	f.setResponse(http.StatusOK, string(must(json.Marshal(object{"keys": public}, json.Deterministic(true)))))
}

func (f *fixture) resolveHeader(header http.Header) (Identity, error) {
	return f.resolver.Resolve(context.Background(), f.policy, policy.Gateway{}, header, nil)
}

func newBearerHeader(token string) http.Header {
	return http.Header{"Authorization": {"Bearer " + token}}
}

// assertOutcome checks the outcome for a token: a principal, "anonymous" or "unavailable".
func (f *fixture) assertOutcome(token, expected string) {
	f.Helper()
	id, err := f.resolveHeader(newBearerHeader(token))
	actual := id.Principal
	if errors.Is(err, ErrUnavailable) {
		actual = "unavailable"
	} else if id == (Identity{}) {
		actual = "anonymous"
	}
	if actual != expected {
		f.Errorf("actual %s, expected %s; log: %s", actual, expected, &f.log)
	}
}

func (f *fixture) assertCallCount(expected int64) {
	f.Helper()
	if actual := f.calls.Load(); actual != expected {
		f.Errorf("the provider had %d calls, expected %d", actual, expected)
	}
}

type signer struct {
	algorithm jwa.SignatureAlgorithm
	key       jwk.Key
}

func newSigner(algorithm jwa.SignatureAlgorithm, raw any, keyID string) signer {
	key := must(jwk.Import(raw))
	if keyID != "" {
		must(0, key.Set(jwk.KeyIDKey, keyID))
	}
	return signer{algorithm, key}
}

func newEd25519Signer(seed byte, keyID string) signer {
	return newSigner(jwa.EdDSA(), ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, 32)), keyID)
}

var firstKey, secondKey = newEd25519Signer(1, "first"), newEd25519Signer(2, "second")

// signToken returns a JWT for the principal ann that is valid for one day, with the claims in
// changes overridden. A nil value deletes a claim.
func (s signer) signToken(changes object) string {
	tokenClaims := object{
		"iss": "login",
		"aud": "api",
		"sub": "ann",
		"org": object{"id": "acme"},
		"exp": startUnix + 86400,
	}
	maps.Copy(tokenClaims, changes)
	maps.DeleteFunc(tokenClaims, func(_ string, value any) bool { return value == nil })
	return string(
		must(jws.Sign(must(json.Marshal(tokenClaims, json.Deterministic(true))), jws.WithKey(s.algorithm, s.key))),
	)
}
