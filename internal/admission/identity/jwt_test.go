package identity

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
)

func TestJWTClaimsMapToIdentity(t *testing.T) {
	f := newFixture(t, jwtProvider+"\n    cookie: session")
	token := firstKey.signToken(object{"sid": "s-1", "sub": int64(9007199254740993), "aud": []string{"other", "api"}})
	actual, err := f.resolveHeader(http.Header{"Cookie": {"theme=dark; session=" + token}})
	expected := Identity{
		Tenant:    "acme",
		Principal: "9007199254740993",
		SessionID: "s-1",
		Receipt:   sha256.Sum256([]byte(token)),
	}
	if actual != expected || err != nil {
		t.Errorf("actual %+v, %v", actual, err)
	}
	f.assertOutcome(token, "anonymous")
}

func TestJWTAlgorithms(t *testing.T) {
	rsaKey := must(rsa.GenerateKey(rand.Reader, 2048))
	rs := newSigner(jwa.RS256(), rsaKey, "rs")
	es := newSigner(jwa.ES256(), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), "")
	encrypting := newEd25519Signer(3, "enc")
	must(0, encrypting.key.Set(jwk.KeyUsageKey, "enc"))
	f := newFixture(t, jwtProvider)
	f.publishKeys(firstKey, rs, es, encrypting)
	f.assertOutcome(rs.signToken(nil), "ann")
	f.assertOutcome(es.signToken(nil), "ann")
	f.assertOutcome(newSigner(jwa.PS256(), rsaKey, "rs").signToken(nil), "anonymous")
	f.assertOutcome(newSigner(jwa.HS256(), rsaKey.N.Bytes(), "rs").signToken(nil), "anonymous")
	f.assertOutcome(newEd25519Signer(3, "enc").signToken(nil), "anonymous")
}

func TestInvalidJWTsAreAnonymous(t *testing.T) {
	validParts, other := strings.Split(firstKey.signToken(nil),
		"."), strings.Split(firstKey.signToken(object{"sub": "bob"}), ".")
	encode := base64.RawURLEncoding.EncodeToString
	signRaw := func(header, payload string) string {
		var raw ed25519.PrivateKey
		must(0, jwk.Export(firstKey.key, &raw))
		text := encode([]byte(header)) + "." + payload
		return text + "." + encode(ed25519.Sign(raw, []byte(text)))
	}
	f := newFixture(t, jwtProvider)
	f.assertOutcome(signRaw(`{"alg":"EdDSA"}`, validParts[1]), "ann")
	for name, token := range map[string]string{
		"another issuer":     firstKey.signToken(object{"iss": "other"}),
		"another audience":   firstKey.signToken(object{"aud": []string{"other"}}),
		"no audience":        firstKey.signToken(object{"aud": nil}),
		"expired":            firstKey.signToken(object{"exp": startUnix}),
		"no expiry":          firstKey.signToken(object{"exp": nil}),
		"expiry as text":     firstKey.signToken(object{"exp": "2999999999"}),
		"not yet valid":      firstKey.signToken(object{"nbf": startUnix + 61}),
		"no subject":         firstKey.signToken(object{"sub": nil}),
		"control character":  firstKey.signToken(object{"sub": "a\nb"}),
		"no tenant":          firstKey.signToken(object{"org": "acme"}),
		"too long":           firstKey.signToken(object{"pad": strings.Repeat("a", maxTokenBytes)}),
		"another key":        newEd25519Signer(9, "first").signToken(nil),
		"changed claims":     validParts[0] + "." + other[1] + "." + validParts[2],
		"unsigned":           encode([]byte(`{"alg":"none"}`)) + "." + validParts[1] + ".",
		"critical extension": signRaw(`{"alg":"EdDSA","crit":["x"],"x":1}`, validParts[1]),
		"not a JWT":          "a.b.c",
	} {
		t.Run(name, func(t *testing.T) {
			if id, err := f.resolveHeader(newBearerHeader(token)); id != (Identity{}) || err != nil {
				t.Errorf("actual %+v, %v", id, err)
			}
		})
	}
	f.assertCallCount(1)
}

func TestCachedJWTIsRejectedAfterExpiry(t *testing.T) {
	f := newFixture(t, jwtProvider)
	token := firstKey.signToken(object{"exp": startUnix + 10, "nbf": startUnix + 59})
	f.assertOutcome(token, "ann")
	f.advanceClock(10*time.Second - time.Millisecond)
	f.assertOutcome(token, "ann")
	f.advanceClock(time.Millisecond)
	f.assertOutcome(token, "anonymous")
}

func TestKeyRotationSharesOneFetchAmongConcurrentCallers(t *testing.T) {
	f := newFixture(t, jwtProvider)
	f.assertOutcome(firstKey.signToken(nil), "ann")
	f.publishKeys(secondKey)
	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() { f.assertOutcome(secondKey.signToken(object{"jti": i}), "ann") })
	}
	callers.Wait()
	f.assertCallCount(2)
	f.assertOutcome(firstKey.signToken(nil), "anonymous")
}

func TestUnknownKeyIDsCauseFewFetches(t *testing.T) {
	f := newFixture(t, jwtProvider)
	for i := range 50 {
		f.assertOutcome(newEd25519Signer(9, fmt.Sprint(i)).signToken(nil), "anonymous")
	}
	f.assertCallCount(2)
	f.publishKeys(secondKey)
	f.assertOutcome(secondKey.signToken(nil), "anonymous")
	f.advanceClock(refetchInterval)
	f.assertOutcome(secondKey.signToken(nil), "ann")
}

func TestBackgroundRefreshDetectsRemovedKey(t *testing.T) {
	f := newFixture(t, jwtProvider)
	token := firstKey.signToken(nil)
	f.assertOutcome(token, "ann")
	f.publishKeys(secondKey)
	f.advanceClock(keyRefreshAge)
	deadline := time.Now().Add(time.Minute)
	for !must(f.resolveHeader(newBearerHeader(token))).IsAnonymous() {
		time.Sleep(time.Millisecond)
		if time.Now().After(deadline) {
			t.Fatal("the token is still accepted")
		}
	}
}

func TestJWKSOutage(t *testing.T) {
	f := newFixture(t, jwtProvider)
	for _, body := range []string{
		`<html>`, `{"error":"later"}`, strings.Repeat(" ", maxResponseBytes) + `{"keys":[]}`,
	} {
		f.setResponse(http.StatusOK, body)
		f.assertOutcome(firstKey.signToken(nil), "unavailable")
		f.assertOutcome(firstKey.signToken(nil), "unavailable")
		f.advanceClock(outageBackoff)
	}
	f.assertCallCount(3)
	f.assertOutcome(firstKey.signToken(object{"iss": "other"}), "anonymous")
	f.publishKeys(firstKey)
	f.assertOutcome(firstKey.signToken(nil), "ann")

	f.setResponse(http.StatusServiceUnavailable, "")
	f.assertOutcome(secondKey.signToken(nil), "unavailable")
	f.advanceClock(outageBackoff)
	f.assertOutcome(secondKey.signToken(nil), "unavailable")
	f.advanceClock(maxKeyAge - 2*outageBackoff)
	f.assertOutcome(firstKey.signToken(object{"sub": "bob"}), "bob")
	f.advanceClock(outageBackoff)
	f.assertOutcome(firstKey.signToken(object{"sub": "bob"}), "unavailable")
}

func TestPolicyChangeRebuildsOnlyChangedProviders(t *testing.T) {
	f := newFixture(t, jwtProvider)
	token := firstKey.signToken(nil)
	f.assertOutcome(token, "ann")
	f.setProviders(jwtProvider + introspectionProvider)
	f.assertOutcome(token, "ann")
	f.assertOutcome(firstKey.signToken(object{"exp": 1}), "anonymous")
	f.assertCallCount(1)
	f.setProviders(strings.Replace(jwtProvider, "audience: api", "audience: other", 1))
	f.assertOutcome(token, "anonymous")
}

func FuzzJWT(f *testing.F) {
	testFixture := newFixture(f, jwtProvider)
	token := firstKey.signToken(nil)
	f.Add(token)
	f.Add(newEd25519Signer(9, "").signToken(object{"sub": "bob"}))
	f.Fuzz(func(t *testing.T, token string) {
		id, err := testFixture.resolveHeader(newBearerHeader(token))
		if err != nil || !id.IsAnonymous() && (id.Principal != "ann" || id.Tenant != "acme") {
			t.Errorf("actual %+v, %v", id, err)
		}
	})
}

func FuzzParseKeys(f *testing.F) {
	f.Add(
		[]byte(`{"keys":[{"kty":"OKP","crv":"Ed25519","x":"AAAA"},` +
			`{"kty":"RSA","n":"AQAB","e":"AQAB"},{"kty":"oct","k":"AAAA"},null]}`),
	)
	token, _ := parseJWT(newEd25519Signer(1, "").signToken(nil))
	f.Fuzz(func(t *testing.T, responseBody []byte) {
		keys, _ := parseKeys(responseBody)
		if signed, _ := token.verifySignature(&keySet{keys: keys}); signed {
			t.Error("the token verifies without its key")
		}
	})
}

func BenchmarkCachedJWT(b *testing.B) {
	f := newFixture(b, jwtProvider)
	header := newBearerHeader(firstKey.signToken(object{"pad": strings.Repeat("a", 400)}))
	for b.Loop() {
		if id, _ := f.resolveHeader(header); id.IsAnonymous() {
			b.Fatal("not verified")
		}
	}
}
