package admission_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func TestMethodOverrideBypassesNoLimitOrRule(t *testing.T) {
	n := newLaggingNode(t, "")
	n.extraLimits = ", {name: posts, routes: [post], capacity: 50, refill: 1/24h}" +
		", {name: puts, routes: [put], capacity: 50, refill: 1/24h}"
	n.setPolicy(`routes:
  - {name: post, match: {method: POST}, cost: 1}
  - {name: put, match: {method: PUT}, cost: 2}
  - {name: patch, match: {method: PATCH}, cost: 3, tenant: other}
  - {name: delete, match: {method: DELETE}, cost: 1}
rules:
  - {name: deletes, match: {routes: [delete]}, count_by: [], limit: {counts: requests, capacity: 1, refill: 1/24h}}`)
	n.addKey("ann")
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann", "X-Method-Override", "PUT"), invalidInput)
	n.assertOutcome(newChatRequest("", "X-Method-Override", "PATCH"), invalidInput)
	// The higher cost of the two routes is charged to the other route's limit.
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann", "X-Method-Override", "PATCH"), "47")
	for _, expected := range []bool{true, false} {
		actual := n.decideForwarded(newChatRequest("", "X-Method-Override", "DELETE")).Result
		if actual == nil || actual.Allowed != expected {
			t.Errorf("under the other route's rule: %+v, expected allowed %v", actual, expected)
		}
	}
}

func TestLaggingNodeRejectsKeysOfTwoCallers(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	n.addKey("ann")
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), "90")
	n.addKey("kim")
	n.assertOutcome(newChatRequest("", "Authorization", "Bearer ann", "X-Api-Key", "kim"), invalidInput)
}

func TestOnlyAdmissibleBodiesWaitForDecompression(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: {api: openai_chat, default: 10}, require_identity: true"))
	n.addKey("ann")
	compressed := newChatRequest("{}", "Content-Encoding", "gzip", "X-Api-Key", "ann")
	n.assertOutcome(compressed, malformedBody)
	n.controller.ExhaustDecompressionSlots()
	n.timeout = time.Minute
	n.assertOutcome(newChatRequest("{}", "Content-Encoding", "gzip"), unauthenticated)
	n.assertOutcome(newChatRequest("{}", "X-Api-Key", "ann"), "90")
	n.timeout = time.Millisecond
	n.assertOutcome(compressed, overloaded)
}

func TestUnreadBodyGetsErrorRecord(t *testing.T) {
	n := newLaggingNode(t, fmt.Sprintf(chatRoute, "cost: 10"))
	request := newChatRequest("", "X-Request-Id", "1")
	request.BodyErr = admission.ErrOverloaded
	outcome := n.decideForwarded(request)
	if outcome.Err != admission.ErrOverloaded || outcome.RequestID != "1" ||
		len(n.errorRecords) != 1 || n.errorRecords[0].ID != fsm.ComputeDigest("1") {
		t.Errorf("actual %+v and the records %+v", outcome, n.errorRecords)
	}
}

func TestRequestWithoutDelaySlotIsRejectedOnlyIfDelayed(t *testing.T) {
	n := newLaggingNode(t, "")
	n.extraLimits = ", {name: smooth, algorithm: leaky_bucket, capacity: 1000, refill: 1/s}"
	n.setPolicy(fmt.Sprintf(chatRoute, "cost: 10"))
	n.addKey("ann")
	n.assertOutcome(newChatRequest(""), "90")
	if err := n.decideForwarded(newChatRequest("")).Err; err == nil ||
		err.Code != admission.CodeOverloaded || err.MayHaveCharged {
		t.Errorf("delayed request: actual %#v, expected an uncharged CodeOverloaded", err)
	}
	n.assertOutcome(newChatRequest("", "X-Api-Key", "ann"), "90")
}
