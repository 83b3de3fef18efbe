package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/policy"
)

const activeResponse = `{"active":true,"sub":"ann","aud":"api"}`

func TestIntrospectionSendsTokenAndClientSecret(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	f.setHandler(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user != "gate%3A1" || password != "s3cret%26" || r.PostFormValue("token") != "a+b&c=" {
			t.Errorf("actual %q, %q, %v", user, password, r.PostForm)
		}
		fmt.Fprint(w, activeResponse)
	})
	f.assertOutcome("a+b&c=", "ann")

	file := filepath.Join(t.TempDir(), "secret")
	must(0, os.WriteFile(file, []byte("\ufeffs3cret&\r\n"), 0o600))
	f.env[secretEnv], f.env[secretEnv+"_FILE"] = "", file
	f.advanceClock(30 * time.Second)
	f.assertOutcome("a+b&c=", "ann")
	f.assertCallCount(2)
}

func TestIntrospectionResponseDeterminesOutcome(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	for responseBody, expected := range map[string]string{
		activeResponse: "ann",
		`{"active":false,"sub":"ann","aud":"api"}`:        "anonymous",
		`{"active":true,"sub":"ann","aud":"other"}`:       "anonymous",
		`{"active":true,"sub":"ann","aud":"api","exp":1}`: "anonymous",
		`{"active":true,"aud":"api"}`:                     "anonymous",
		`{"active":"true","sub":"ann","aud":"api"}`:       "unavailable",
		`{"active":false,"active":true}`:                  "unavailable",
		`<html>`:                                          "unavailable",
	} {
		f.setResponse(http.StatusOK, responseBody)
		f.assertOutcome(responseBody, expected)
	}
}

func TestIntrospectionCacheExpires(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	f.setResponse(http.StatusOK, fmt.Sprintf(`{"active":true,"sub":"ann","aud":"api","exp":%d}`, startUnix+40))
	f.assertOutcome("t", "ann")
	f.advanceClock(29 * time.Second)
	f.assertOutcome("t", "ann")
	f.assertCallCount(1)
	f.advanceClock(time.Second)
	f.assertOutcome("t", "ann")
	f.assertCallCount(2)
	f.advanceClock(10 * time.Second)
	f.assertOutcome("t", "anonymous")
	f.assertOutcome("t", "anonymous")
	f.assertCallCount(3)
}

func TestIntrospectionOutage(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	f.setResponse(http.StatusInternalServerError, "")
	f.assertOutcome("odd-t0ken", "unavailable")
	f.setResponse(http.StatusOK, activeResponse)
	f.assertOutcome("seen", "ann")

	f.setResponse(http.StatusUnauthorized, "")
	f.assertOutcome("new", "unavailable")
	f.assertOutcome("newer", "unavailable")
	f.assertOutcome("seen", "ann")
	f.assertCallCount(3)

	f.advanceClock(outageBackoff)
	f.setResponse(http.StatusOK, activeResponse)
	f.assertOutcome("new", "ann")
	if log := f.log.String(); !strings.Contains(log, "returned status 500") || strings.Contains(log, "t0ken") ||
		strings.Contains(log, "s3cret") {
		t.Errorf("log: %s", log)
	}
}

func TestSlowProviderDoesNotBlockCanceledCaller(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	ctx, cancel := context.WithCancel(t.Context())
	f.setHandler(func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	})
	if _, err := f.resolver.Resolve(ctx, f.policy, policy.Gateway{}, newBearerHeader("t"),
		nil); !errors.Is(err, ErrUnavailable) ||
		f.log.String() != "" {
		t.Errorf("actual %v after %s", err, &f.log)
	}
}

func TestClientSecretIsSentOnlyToConfiguredURL(t *testing.T) {
	f := newFixture(t, strings.Replace(introspectionProvider, "/introspect", "/elsewhere", 1))
	f.assertOutcome("t", "unavailable")
	f.assertCallCount(0)
	if !strings.Contains(f.log.String(), "set "+secretEnv+"_URL") {
		t.Errorf("log: %s", &f.log)
	}

	f.setProviders(introspectionProvider)
	f.setHandler(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP)
	f.assertOutcome("t", "unavailable")
	f.assertCallCount(1)
}

func TestOnlyPrefixedTokensAreSent(t *testing.T) {
	f := newFixture(t, strings.Replace(introspectionProvider, "audience: api", "token_prefix: pt_", 1))
	f.setResponse(http.StatusOK, activeResponse)
	f.assertOutcome("sk-1", "anonymous")
	f.assertCallCount(0)
	f.assertOutcome("pt_1", "ann")
}

func FuzzIntrospectionResponse(f *testing.F) {
	testFixture := newFixture(f, introspectionProvider)
	verifier := testFixture.resolver.loadProviders(testFixture.policy)[0].verifier.(*introspector)
	f.Add([]byte(`{"active":true,"sub":12,"aud":["api"],"exp":1e30,"nbf":-1}`))
	f.Fuzz(func(t *testing.T, responseBody []byte) {
		result, _ := verifier.parseResponse(responseBody, credential{})
		if result.expiresAt.After(time.Unix(startUnix+30, 0)) ||
			!result.identity.IsAnonymous() &&
				(policy.CheckIdentifier(result.identity.Principal) != nil ||
					!strings.Contains(string(responseBody), "true")) {
			t.Errorf("actual %+v", result)
		}
	})
}

func TestGeneratedKeysAreNeverIntrospected(t *testing.T) {
	f := newFixture(t, introspectionProvider)
	f.setResponse(http.StatusOK, activeResponse)
	f.assertOutcome("qgk_NOTYETKNOWNHERE", "anonymous")
	f.assertCallCount(0)
}
