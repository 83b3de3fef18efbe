package identity

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"testing"

	"github.com/quorumgate/quorumgate/api"
)

func TestGeneratedKeyPrefixMatchesAPI(t *testing.T) {
	if GeneratedKeyPrefix != api.KeySecretPrefix {
		t.Errorf("GeneratedKeyPrefix is %q, expected %q", GeneratedKeyPrefix, api.KeySecretPrefix)
	}
}

func TestAPIKeysAndAssertions(t *testing.T) {
	f := newFixture(t, jwtProvider)
	keyDigest := sha256.Sum256([]byte("sk-1"))
	lookup := func(digest [sha256.Size]byte) (tenant, principal, keyID string, ok bool) {
		return "acme", "kim", "k1", digest == keyDigest
	}
	kim := Identity{Tenant: "acme", Principal: "kim", KeyID: "k1"}
	assertedHeader := http.Header{"X-Org": {"acme"}, "X-User": {"ann"}, "X-Session": {"s"}}
	for name, c := range map[string]struct {
		gateway  string
		header   http.Header
		expected Identity
	}{
		"nothing":              {"edge", nil, Identity{}},
		"bearer":               {"", http.Header{"Authorization": {"bearer  sk-1"}}, kim},
		"x-api-key":            {"", http.Header{"Authorization": {"Bearer junk"}, "X-Api-Key": {"sk-1"}}, kim},
		"another scheme":       {"", http.Header{"Authorization": {"Basic sk-1"}}, Identity{}},
		"unknown key":          {"", newBearerHeader("sk-2"), Identity{}},
		"asserted":             {"edge", assertedHeader, Identity{Tenant: "acme", Principal: "ann", SessionID: "s"}},
		"a fixed tenant":       {"inner", assertedHeader, Identity{Tenant: "staff", Principal: "ann"}},
		"an untrusted gateway": {"other", assertedHeader, Identity{}},
		"asserted twice":       {"inner", http.Header{"X-User": {"root", "ann"}}, Identity{}},
		"no tenant asserted":   {"edge", http.Header{"X-User": {"ann"}, "X-Api-Key": {"sk-1"}}, kim},
	} {
		actual, err := f.resolver.Resolve(t.Context(), f.policy, f.policy.Gateway(c.gateway), c.header, lookup)
		if hasReceipt := actual.Receipt != c.expected.Receipt; hasReceipt == actual.IsAnonymous() ||
			actual.Receipt == keyDigest {
			t.Errorf("%s: receipt %x", name, actual.Receipt)
		}
		if actual.Receipt = c.expected.Receipt; actual != c.expected || err != nil {
			t.Errorf("%s: actual %+v, %v", name, actual, err)
		}
	}
	f.assertCallCount(0)
}

func TestCredentialsMustAgree(t *testing.T) {
	f := newFixture(t, jwtProvider+"\n    cookie: session")
	lookup := func(digest [sha256.Size]byte) (tenant, principal, keyID string, ok bool) {
		for key, principal := range map[string]string{"kim-1": "kim", "kim-2": "kim", "ann-1": "ann"} {
			if digest == sha256.Sum256([]byte(key)) {
				return "acme", principal, key, true
			}
		}
		return "", "", "", false
	}
	annCookie := "session=" + firstKey.signToken(nil)
	for name, c := range map[string]struct {
		header        http.Header
		expectedKeyID string
	}{
		"one key in both headers":  {http.Header{"Authorization": {"Bearer kim-1"}, "X-Api-Key": {"kim-1"}}, "kim-1"},
		"a key and its own cookie": {http.Header{"X-Api-Key": {"ann-1"}, "Cookie": {annCookie}}, "ann-1"},
		"two callers' keys":        {http.Header{"Authorization": {"Bearer kim-1"}, "X-Api-Key": {"ann-1"}}, ""},
		"one caller's two keys":    {http.Header{"Authorization": {"Bearer kim-1"}, "X-Api-Key": {"kim-2"}}, ""},
		"another's cookie":         {http.Header{"X-Api-Key": {"kim-1"}, "Cookie": {annCookie}}, ""},
		"Authorization twice":      {http.Header{"Authorization": {"Bearer junk", "Bearer kim-1"}}, ""},
		"X-Api-Key twice":          {http.Header{"X-Api-Key": {"kim-1", "ann-1"}}, ""},
		"another's key in Api-Key": {http.Header{"X-Api-Key": {"kim-1"}, "Api-Key": {"ann-1"}}, ""},
		"Api-Key":                  {http.Header{"Api-Key": {"kim-1"}}, "kim-1"},
		"X-Goog-Api-Key":           {http.Header{"X-Goog-Api-Key": {"kim-1"}}, "kim-1"},
	} {
		actual, err := f.resolver.Resolve(t.Context(), f.policy, f.policy.Gateway(""), c.header, lookup)
		if actual.KeyID != c.expectedKeyID || errors.Is(err, ErrAmbiguous) != (c.expectedKeyID == "") {
			t.Errorf("%s: actual %+v, %v", name, actual, err)
		}
	}
}
