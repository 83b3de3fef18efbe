package httpapi

import (
	"net/http"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/testutil/proptest"
)

func TestVerdictEncoderMatchesJSONMarshal(t *testing.T) {
	count, name := rapid.Int64Min(0), rapid.StringMatching(`[A-Za-z0-9][A-Za-z0-9._-]{0,63}`)
	proptest.Check(t, func(t *rapid.T) {
		result := &fsm.Result{Receipt: fsm.ComputeDigest(name.Draw(t, "receipt"))}
		result.Replayed, result.Number = rapid.Bool().Draw(t, "replayed"), rapid.Uint64().Draw(t, "number")
		result.Allowed, result.DecidedAtMs = rapid.Bool().Draw(t, "allowed"), count.Draw(t, "decided at")
		result.RemainingMilli, result.RetryAfterMs = count.Draw(t, "remaining"), count.Draw(t, "retry after")
		label := &fsm.Label{Tier: name.Draw(t, "tier"), Limit: name.Draw(t, "limit")}
		result.Label, label.Policy.Version = label, count.Draw(t, "version")
		expected := api.Decision{Status: http.StatusTooManyRequests, Verdict: api.Verdict{
			Outcome: api.OutcomeFail, Allowed: result.Allowed, Replayed: result.Replayed,
			RemainingUnits: result.RemainingMilli / 1000, RemainingMilliunits: result.RemainingMilli,
			DecidedAtMs: result.DecidedAtMs, RetryAfterMs: result.RetryAfterMs,
			Limit: label.Limit, Tier: label.Tier, PolicyVersion: label.Policy.Version,
			ReceiptSHA256: result.Receipt.String(), LedgerPosition: result.Number,
		}}
		if rapid.Bool().Draw(t, "observed") {
			label.WouldDeny = name.Draw(t, "observed limit")
			expected.WouldDeny = label.WouldDeny
		}
		if result.Allowed {
			result.DelayMs = count.Draw(t, "delay")
			expected.Status, expected.Outcome, expected.DelayMs = http.StatusOK, api.OutcomePass, result.DelayMs
		}
		expectedJSON := string(mustMarshalJSON(expected.Verdict))
		if actualJSON := string(appendVerdictFields([]byte("{"), result)); actualJSON != expectedJSON {
			t.Fatalf("actual   %s\nexpected %s", actualJSON, expectedJSON)
		}

		decisions := []admission.Decision{{Outcome: admission.Outcome{Result: result}}}
		expectedJSON = `{"decisions":[` + string(mustMarshalJSON(expected))
		errs := []*admission.Error{admission.ErrOverloaded, admission.ErrOverloaded, admission.ErrInvalidCost}
		for _, err := range errs {
			decisions = append(decisions, admission.Decision{Outcome: admission.Outcome{Err: err}})
			expectedJSON += "," + string(mustMarshalJSON(newProblem(err)))
		}
		if actualJSON := string(appendBatchResponse(nil, decisions)); actualJSON != expectedJSON+"]}\n" {
			t.Fatalf("actual   %s\nexpected %s", actualJSON, expectedJSON)
		}
	})
}

func TestVerdictHeadersTakeTwoAllocations(t *testing.T) {
	label := &fsm.Label{Limit: "base", CapacityUnits: 100, FullRefillMs: 60_000}
	result := &fsm.Result{Verdict: fsm.Verdict{Label: label, RemainingMilli: 2500, RetryAfterMs: 1001}}
	actual := http.Header{}
	allocationCount := testing.AllocsPerRun(10, func() {
		headers := formatVerdictHeaders(result, admission.LimitInfo{CountsCost: true}, "id", result.Receipt[:])
		headers.setRequestID(actual)
		headers.setRateLimit(actual)
	})
	expected := http.Header{
		"RateLimit": {`"base";r=2;t=2`}, "RateLimit-Policy": {`"base";q=100;w=60;quorumgate-unit="cost"`},
		"Retry-After": {"2"}, "Request-Id": {"id"}, "X-Request-Id": {"id"},
	}
	if allocationCount != 2 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %v with %v allocations, expected %v", actual, allocationCount, expected)
	}
}
