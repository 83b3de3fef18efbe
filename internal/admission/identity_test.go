package admission_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func TestInvalidKeyIsNeverServedAsAnonymous(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	for _, name := range policy.APIKeyHeaders {
		for _, value := range []string{"qgk_new", "Bearer qgk_new", `Token "qgk_new"`, "junk,qgk_new"} {
			n.assertOutcome(newChatRequest("", name, value), unauthenticated)
		}
	}
	n.assertOutcome(newChatRequest("", "Authorization", "Bearer sk-for-the-backend"), "90")
	for _, secret := range []string{"qgk_new", "imported"} {
		n.addKey(secret)
		n.assertOutcome(newChatRequest("", "Api-Key", secret), "90")
		n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: secret})
		n.assertOutcome(newChatRequest("", "Api-Key", secret), unauthenticated)
	}
}

func TestAddressRuleCountsEveryFormat(t *testing.T) {
	n := newLaggingNode(t, "")
	n.gatewaySettings = ", client_address_header: X-Forwarded-For, client_address_hop: 2"
	n.setPolicy(`rules: [{name: per-ip, match: {}, count_by: [ip], limit: {capacity: 3, refill: 1/24h}}]`)
	formats := []string{"198.51.100.7:4011%d, 10.0.0.1", "192.0.2.%d, [198.51.100.8], 10.0.0.1", "unknown%d"}
	for _, format := range formats {
		for i := range 8 {
			value := fmt.Sprintf(format, i)
			actual := n.decideForwarded(newChatRequest("", "X-Forwarded-For", value)).Result
			if actual == nil || actual.Allowed != (i < 3) {
				t.Errorf("X-Forwarded-For %q: actual %+v, expected Allowed %v", value, actual, i < 3)
			}
		}
	}
}

func TestRejectionsWriteNoLogEntry(t *testing.T) {
	const route = "cost: {api: openai_chat, default: 10}, require_identity: true"
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, route)+`exempt_preflights: true
rules: [{name: all, match: {}, limit: {capacity: 1000, refill: 1/s}}]`)
	n.addKey("ann")
	n.addKey("revoked")
	n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "revoked"})
	preflight := newChatRequest("", "Origin", "https://example.com", "Access-Control-Request-Method", "POST")
	preflight.Method = "OPTIONS"
	expectedCount := n.entryCount

	n.assertOutcome(newChatRequest(""), unauthenticated)
	n.assertOutcome(newChatRequest("", "X-Request-Id", "1", "X-Api-Key", "sk-wrong"), unauthenticated)
	n.assertOutcome(newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "revoked"), unauthenticated)
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann", "X-Api-Key", "kim"), invalidInput)
	n.assertOutcome(newChatRequest("{", "X-Api-Key", "ann"), malformedBody)
	n.assertOutcome(preflight, "exempt")
	request := admission.Request{TenantID: "acme", RequestID: "3", Route: "unknown"}
	if result, err := n.controller.DecideRequest(t.Context(), preflight.token, request); err == nil {
		t.Errorf("unknown route: actual %+v, expected an error", result)
	}
	if n.entryCount != expectedCount {
		t.Errorf("the rejections wrote %d log entries, expected 0", n.entryCount-expectedCount)
	}
}

func TestRetryIsChargedOnceWhenIdentityChanges(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	anonymous := newChatRequest("", "X-Request-Id", "1")
	keyed := newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "ann")
	n.assertOutcome(anonymous, "90")
	n.assertOutcome(keyed, "80")
	n.addKey("ann")
	n.assertOutcome(keyed, "80 replayed")
	n.setPolicy(fmt.Sprintf(chatRoute, "cost: 10, tenant: other"))
	n.assertOutcome(anonymous, "90 replayed")

	// Other credentials never receive that verdict.
	n.addKey("kim")
	n.assertOutcome(newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "kim"), "90")
	n.assertOutcome(newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "qgk_wrong"), unauthenticated)
}

func TestRetryIsChargedOnceAtAndAcrossLevelOne(t *testing.T) {
	n := newLaggingNodeAtLevel(t, 1, fmt.Sprintf(chatRoute, "cost: 10"))
	n.addKey("ann")
	n.addKey("kim")
	ann := newChatRequest("", "X-Request-Id", "1", "X-Api-Key", "ann")
	kim := newChatRequest("", "X-Request-Id", "2", "X-Api-Key", "kim")
	n.assertOutcome(ann, "90")
	n.assertOutcome(kim, "90")
	n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "kim"})
	n.assertOutcome(kim, "90 replayed")
	n.applyChange(fsm.Change{Kind: fsm.RaiseLevel, Level: 2})
	n.view = n.state.View()
	n.assertOutcome(ann, "90 replayed")
}

func TestRuleThrottlesKeyGuessing(t *testing.T) {
	for _, action := range []string{"throttle", "block, hold: 1h"} {
		n := newLaggingNode(t, "")
		n.gatewaySettings = ", client_address_header: X-Real-Ip"
		n.setPolicy(fmt.Sprintf(chatRoute, "cost: {api: openai_chat, default: 10}") + `rules:
  - {name: guessing, match: {}, count_by: [ip], action: ` + action + `,
     limit: {counts: failed_authentications, capacity: 3, refill: 1/24h}}`)
		n.addKey("ann")
		newAttempt := func(address, secret, body string) *gatewayRequest {
			return newChatRequest(body, "X-Real-Ip", address, "X-Api-Key", secret)
		}
		// Valid keys are not counted. A wrong key is, whether it gets 401 or is served as anonymous.
		for _, expected := range []string{"90", "80", "70", "60"} {
			n.assertOutcome(newAttempt("192.0.2.1", "ann", ""), expected)
		}
		n.assertOutcome(newAttempt("192.0.2.1", "qgk_1", ""), unauthenticated)
		n.assertOutcome(newAttempt("192.0.2.1", "sk-2", ""), "90")
		n.assertOutcome(newAttempt("192.0.2.1", "qgk_3", ""), unauthenticated)
		for _, attempt := range [][2]string{{"qgk_4", ""}, {"sk-5", ""}, {"ann", ""}, {"ann", "{"}} {
			actual := n.decideForwarded(newAttempt("192.0.2.1", attempt[0], attempt[1])).Result
			if actual == nil || actual.Allowed || actual.Label.Limit != "guessing" || actual.RetryAfterMs <= 0 {
				t.Errorf("%s, key and body %q: actual %+v, expected a denial by the rule", action, attempt, actual)
			}
		}
		n.assertOutcome(newChatRequest("", "X-Real-Ip", "192.0.2.1"), "80")
		n.assertOutcome(newAttempt("192.0.2.2", "ann", ""), "50")
		n.assertOutcome(newAttempt("192.0.2.2", "qgk_6", ""), unauthenticated)
	}
}

func TestObservingRuleReportsFailedAuthentication(t *testing.T) {
	n := newLaggingNode(t, `rules:
  - {name: guessing, match: {}, action: observe, limit: {counts: failed_authentications, capacity: 1, refill: 1/24h}}
  - {name: all, match: {}, limit: {capacity: 1000, refill: 1/s}}`)
	for _, expected := range []fsm.RuleOutcome{fsm.RulePassed, fsm.RuleWouldDeny} {
		outcome := n.decideForwarded(newChatRequest("", "X-Api-Key", "sk-wrong"))
		actual := maps.Collect(outcome.RuleOutcomes())
		if actual["guessing"] != expected || actual["all"] != fsm.RulePassed || !outcome.Result.Allowed {
			t.Errorf("actual outcomes %v, expected a PASS with guessing %v", actual, expected)
		}
	}
}

func TestGuessBesideValidKeyCountsAsFailedAuthentication(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10")+`rules:
  - {name: guessing, match: {}, count_by: [], limit: {counts: failed_authentications, capacity: 3, refill: 1/24h}}`)
	n.addKey("ann")
	n.addKey("kim")
	newAttempt := func(secret string) *gatewayRequest {
		return newChatRequest("", "Authorization", "Bearer ann", "X-Api-Key", secret)
	}
	n.assertOutcome(newAttempt("ann"), "90")
	n.assertOutcome(newAttempt("sk-guess"), "80")
	n.assertOutcome(newAttempt("qgk_guess"), "70")
	n.assertOutcome(newAttempt("kim"), invalidInput)
	if actual := n.decideForwarded(newAttempt("kim")).Result; actual == nil || actual.Allowed {
		t.Errorf("after 3 failures: actual %+v, expected a denial", actual)
	}
}

func TestPurgedKeyIsNeverServedAsAnonymous(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	n.addKey("imported")
	n.applyChange(fsm.Change{Kind: fsm.RevokeKey, KeyID: "imported"})
	n.applyChange(fsm.Change{Kind: fsm.PurgeKeys})
	n.view = n.state.View()
	n.assertOutcome(newChatRequest("", "X-Api-Key", "imported"), unauthenticated)
	n.assertOutcome(newChatRequest("", "X-Api-Key", "placeholder"), "90")
}
