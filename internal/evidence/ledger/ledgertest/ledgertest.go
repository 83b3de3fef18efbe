// Package ledgertest generates records and opens ledgers for tests.
package ledgertest

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// Origin is the origin of every ledger returned by Open.
const Origin = "quorumgate/test"

// Key is the signing key of every ledger returned by Open.
var Key = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, ed25519.SeedSize))

// Open opens a ledger that is closed when the test ends. options.Directory defaults to a temporary directory.
func Open(t testing.TB, options ledger.Options) *ledger.Ledger {
	t.Helper()
	if options.Directory == "" {
		options.Directory = t.TempDir()
	}
	options.Origin, options.Key, options.Logger = Origin, Key, slog.New(slog.DiscardHandler)
	l, err := ledger.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// GenerateRecords returns count records that cover every encoding variant, about one millisecond apart and
// ending before now. The decision at position n has the request ID "r-n".
func GenerateRecords(seed uint64, count int) []fsm.Record {
	random := rand.New(rand.NewPCG(seed, 0))
	pickOptionalDigest := func(name string, choiceCount int) (digest fsm.Digest) {
		if n := random.IntN(choiceCount + 1); n > 0 {
			digest = fsm.ComputeDigest(fmt.Sprint(name, n))
		}
		return digest
	}
	records := make([]fsm.Record, count)
	var labels []*fsm.Label
	nowMs := time.Now().UnixMilli() - int64(2*count)
	for i := range records {
		nowMs += random.Int64N(3)
		r := &records[i]
		*r = fsm.Record{Number: uint64(i), ClusterMs: nowMs - 40 + int64(i/500), CalendarMs: nowMs}
		tenant, principal := fmt.Sprint("t", random.IntN(3)), fmt.Sprint("p", random.IntN(40))
		switch earlier := &records[max(0, i-1-random.IntN(20))]; {
		case i%700 == 0:
			r.Change = &fsm.ChangeRecord{
				Kind:  fsm.SetPolicy,
				Token: "admin",
				Text:  fmt.Sprintf("{\"payload\": \"<é%d>\"}\n", i),
			}
			policy := fsm.PolicyRef{
				Version: int64(i/700 + 1),
				SHA256:  fsm.ComputeDigest(r.Change.Text),
				Receipt: r.ComputeReceipt(),
			}
			labels = []*fsm.Label{
				{
					Policy:              policy,
					IdempotencyWindowMs: 200,
					Tier:                "free",
					Limit:               "base",
					CapacityUnits:       100,
					FullRefillMs:        1000,
				},
				{
					Policy:              policy,
					IdempotencyWindowMs: 200,
					Tier:                "pro",
					Limit:               "tenant",
					CapacityUnits:       9e12,
					FullRefillMs:        60000,
					WouldDeny:           "a,b",
				},
			}
		case i%97 == 0:
			subject := fsm.Subject{
				Tenant:    fsm.ComputeDigest(tenant),
				Principal: fsm.ComputeDigest(principal),
				Scope:     fsm.ComputeScopeDigest(tenant, principal),
			}
			r.Change = &fsm.ChangeRecord{
				Kind:     fsm.SetEntitlement,
				Token:    "admin",
				Text:     "pro",
				Subjects: []fsm.Subject{subject},
			}
			if i%2 == 0 {
				r.Change.Fields = fsm.Fields("").With(fsm.FieldName, "é\"").WithInt(fsm.FieldExpiresAtMs, -nowMs)
			}
		case i%11 == 0 && earlier.Change == nil && !earlier.Decision.Replayed:
			r.Decision = fsm.Decision{
				Request:  earlier.Decision.Request,
				Verdict:  earlier.Decision.Verdict,
				Replayed: true,
				ReplayOf: earlier.Number,
			}
		default:
			r.Decision = NewPassDecision(tenant, principal, fmt.Sprint("r-", i), labels[random.IntN(2)], r.ClusterMs)
			decision, request := &r.Decision, &r.Decision.Request
			if random.IntN(10) == 0 {
				request.Principal, request.Scope = fsm.Digest{}, fsm.ComputeScopeDigest(tenant, "")
			}
			request.APIKey, request.Session = pickOptionalDigest("k", 2), pickOptionalDigest("s", 50)
			request.Authentication, decision.Entitlement = pickOptionalDigest("a", 1), pickOptionalDigest("e", 1)
			request.Model, request.Fingerprint = []string{"", "m\"1\\", "模型"}[random.IntN(3)], random.Uint64()
			decision.Verdict.RemainingMilli = random.Int64N(9e15)
			decision.BaseRemainingMilli = random.Int64N(2) * random.Int64N(1e6)
			switch {
			case random.IntN(4) == 0:
				decision.Verdict.Allowed, decision.Verdict.RetryAfterMs = false, 1+random.Int64N(5000)
			case i%5 == 0:
				request.Kind, decision.Settlement = fsm.Settle, fsm.Settlement{
					Reservation:   uint64(i - 1),
					ReservedUnits: 900,
					RefundedMilli: 400_000,
				}
			case i%3 == 0:
				request.Kind, decision.Verdict.DelayMs = fsm.Reserve, 250
			}
			if i%13 == 0 {
				request.Fields = fsm.Fields("").With(fsm.FieldName, "input")
			}
			if i%7 < 2 {
				ruleMatches := fsm.AppendRuleMatch(
					fsm.AppendRuleMatchesHeader(nil, 0b101, i%2 == 0), "shared", [16]byte{},
				)
				ruleMatches = fsm.AppendRuleMatch(ruleMatches, "keyed", [16]byte{byte(i%5 + 1)})
				request.RuleMatches = fsm.RuleMatches(ruleMatches)
				decision.RuleOutcomes = []fsm.RuleOutcomes{"", "\x01", "\x00\x03"}[i%3]
			}
		}
		r.Receipt = r.ComputeReceipt()
	}
	return records
}

// NewPassDecision returns a PASS without optional fields.
func NewPassDecision(tenant, principal, id string, label *fsm.Label, atMs int64) fsm.Decision {
	return fsm.Decision{
		Request: fsm.Request{
			Tenant:      fsm.ComputeDigest(tenant),
			Principal:   fsm.ComputeDigest(principal),
			Scope:       fsm.ComputeScopeDigest(tenant, principal),
			ID:          fsm.ComputeDigest(id),
			Route:       "chat",
			CostUnits:   500,
			Fingerprint: 1,
		},
		Verdict:            fsm.Verdict{Allowed: true, DecidedAtMs: atMs, RemainingMilli: 9000, Label: label},
		BaseRemainingMilli: 19_500_000,
	}
}

// AppendRecords appends records to l, creates a resume point after every recordsPerSegment records, and
// returns the last resume point.
func AppendRecords(l *ledger.Ledger, records []fsm.Record, recordsPerSegment int) (resumePoint []byte) {
	for i := range records {
		l.Append(&records[i])
		if (i+1)%recordsPerSegment == 0 {
			resumePoint = l.CreateResumePoint()
		}
	}
	return resumePoint
}

// WaitUntil polls condition until it is true, and fails the test after one minute.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}
