package admission_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestLaggingNodeSeesKeyChangesImmediately(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), "90")
	n.assertOutcome(newChatRequest(""), "80")
	n.addKey("ann")
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), "90")
	n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "ann"})
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), unauthenticated)
}

func TestRejectionsAndExemptionsUseLatestView(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10, require_identity: true"))
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), unauthenticated)
	n.addKey("ann")
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), "90")

	n.setPolicy(fmt.Sprintf(chatRoute, "cost: {api: openai_chat, default: 10}") + "exempt_preflights: true")
	n.assertOutcome(newChatRequest(""), "90")
	n.assertOutcome(newChatRequest("{"), malformedBody)
	preflight := newChatRequest("", "Origin", "https://example.com", "Access-Control-Request-Method", "POST")
	preflight.Method = http.MethodOptions
	n.assertOutcome(preflight, "exempt")

	n.setPolicy(fmt.Sprintf(chatRoute, "cost: {api: openai_chat, default: 10}"))
	n.assertOutcome(preflight, "80")
	n.setPolicy(fmt.Sprintf(chatRoute, "cost: 10"))
	n.assertOutcome(newChatRequest("{"), "70")
}

func TestRetryGetsOriginalVerdict(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	n.addKey("ann")
	anonymous := newChatRequest("{", "X-Request-Id", "1")
	keyed := newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "ann")
	n.assertOutcome(anonymous, "90")
	n.assertOutcome(keyed, "90")
	routes := []string{"cost: 50", "cost: 10, require_identity: true", "cost: {api: openai_chat, default: 10}"}
	for _, route := range routes {
		n.setPolicy(fmt.Sprintf(chatRoute, route))
		n.assertOutcome(anonymous, "90 replayed")
	}
	n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "ann"})
	n.assertOutcome(keyed, "90 replayed")
	n.assertOutcome(newChatRequest("", "X-Request-Id", "3", "X-Api-Key", "ann"), unauthenticated)
	n.assertOutcome(newChatRequest("{}", "X-Request-Id", "1"), idReused)
}

func TestOnlySingleTrustedRequestIDIsUsed(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	repeatedID := newChatRequest("", "X-Request-Id", "1", "X-Request-Id", "2")
	untrusted := newChatRequest("", "X-Request-Id", "1")
	untrusted.token.Name = "other"
	n.assertOutcome(repeatedID, "90")
	n.assertOutcome(repeatedID, "80")
	n.assertOutcome(untrusted, "70")
	n.assertOutcome(untrusted, "60")
}

func TestSlowProviderBlocksOnlyItsOwnRequest(t *testing.T) {
	providerCalled := make(chan struct{}, 2)
	blockContext, unblock := context.WithCancel(t.Context())
	provider := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		providerCalled <- struct{}{}
		<-blockContext.Done()
	}))
	defer provider.Close()
	defer unblock()
	n := newLaggingNode(t, fmt.Sprintf(chatRoute+`identity:
  - {name: login, tenant: {value: acme},
     jwt: {issuer: login, audience: api, algorithms: [EdDSA], jwks_url: %q}}`, "cost: 10", provider.URL))
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	const claims = `{"iss":"login","aud":"api","sub":"ann","exp":9000000000}`
	token := encode(`{"alg":"EdDSA"}`) + "." + encode(claims) + "." + encode("signature")

	request, finished := newChatRequest("", "Authorization", "Bearer "+token), make(chan struct{})
	go func() {
		defer close(finished)
		n.assertOutcome(request, providerUnavailable)
	}()
	<-providerCalled
	n.assertOutcome(newChatRequest(""), "90")
	n.timeout = 10 * time.Millisecond
	n.assertOutcome(request, providerUnavailable)
	select {
	case <-finished:
		t.Error("the other requests waited for the first")
	default:
	}
	unblock()
	<-finished
}
