package fsm_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"math"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

var signingKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{7}, ed25519.SeedSize))

// testingT is the subset of methods that testing.T and rapid.T have in common.
type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// replica drives a State directly, without Raft.
type replica struct {
	t     testingT
	state *fsm.State
	nowMs int64
	// offsetMs is the calendar offset of the next entry.
	offsetMs int64
	version  int
	nextID   int
	records  []fsm.Record
}

func newReplica(t testingT) *replica { return newReplicaAtLevel(t, fsm.MaxLevel) }

func newReplicaAtLevel(t testingT, level uint64) *replica {
	r := &replica{t: t, state: fsm.New(), nowMs: 1_800_000_000_000}
	r.mustChange(
		fsm.Change{Kind: fsm.Bootstrap, PolicyKeys: []ed25519.PublicKey{signingKey.Public().(ed25519.PublicKey)}},
	)
	r.mustChange(fsm.Change{Kind: fsm.RaiseLevel, Level: level})
	return r
}

// newReplicaWithPolicy returns a replica with an active policy. text omits the version.
func newReplicaWithPolicy(t testingT, text string) *replica {
	r := newReplica(t)
	r.mustChange(r.newPolicyChange(text))
	return r
}

// formatTier returns the text of a policy that has one tier with limits.
func formatTier(limits ...string) string {
	return "tiers: [{name: free, limits: [{" + strings.Join(limits, "}, {") + "}]}]\n"
}

func (r *replica) newPolicyChange(text string) fsm.Change {
	r.t.Helper()
	r.version++
	envelope, err := policy.Sign(fmt.Appendf(nil, "version: %d\n%s", r.version, text), signingKey)
	if err != nil {
		r.t.Fatalf("signing: %v\n%s", err, text)
	}
	return fsm.Change{Kind: fsm.SetPolicy, Envelope: envelope}
}

func encodeEntry(nowMs int64, proposals ...fsm.Proposal) []byte {
	return (&replica{nowMs: nowMs}).encodeEntry(proposals...)
}

func (r *replica) encodeEntry(proposals ...fsm.Proposal) []byte {
	entry := fsm.AppendEntryHeader(nil, fsm.Timestamp{ClusterMs: r.nowMs, CalendarOffsetMs: r.offsetMs})
	for i := range proposals {
		entry = proposals[i].Append(entry)
	}
	return entry
}

func (r *replica) apply(proposals ...fsm.Proposal) []fsm.Result {
	r.t.Helper()
	results, err := r.state.Apply(r.encodeEntry(proposals...), nil,
		func(record *fsm.Record) { r.records = append(r.records, *record) })
	if err != nil {
		r.t.Fatalf("applying: %v", err)
	}
	return results
}

// advanceTime advances the clock by ms with one empty entry per second, like an idle leader.
func (r *replica) advanceTime(ms int64) {
	for endMs := r.nowMs + ms; r.nowMs < endMs; r.apply() {
		r.nowMs = min(endMs, r.nowMs+1000)
	}
}

func newProposal() fsm.Proposal {
	return fsm.Proposal{Revision: math.MaxUint64, DeadlineMs: math.MaxInt64}
}

func proposeChange(change fsm.Change) fsm.Proposal {
	p := newProposal()
	p.AddChange(&change)
	return p
}

func proposeRequests(requests ...fsm.Request) fsm.Proposal {
	p := newProposal()
	for i := range requests {
		p.AddRequest(&requests[i])
	}
	return p
}

func newEntitlementChange(tenant, principal, tier string) fsm.Change {
	return fsm.Change{
		Kind:        fsm.SetEntitlement,
		Entitlement: fsm.Entitlement{TenantID: tenant, PrincipalID: principal, Tier: tier},
	}
}

func newRemovalChange(tenant, principal string) fsm.Change {
	return fsm.Change{
		Kind:        fsm.RemoveEntitlement,
		Entitlement: fsm.Entitlement{TenantID: tenant, PrincipalID: principal},
	}
}

func newImportChange(kind fsm.ChangeKind, id string, rows ...fsm.Entitlement) fsm.Change {
	return fsm.Change{Kind: kind, ImportID: id, Entitlements: rows}
}

// withKindAndCost returns a copy of request with kind and costUnits.
func withKindAndCost(request fsm.Request, kind fsm.RequestKind, costUnits int64) fsm.Request {
	request.Kind, request.CostUnits = kind, costUnits
	return request
}

func (r *replica) mustChange(change fsm.Change) {
	r.t.Helper()
	if result := r.submitChange(change); result.Status != fsm.Done {
		r.t.Fatalf("the change returned %+v", result)
	}
}

func newRequest(tenant, principal, id string, costUnits int64) fsm.Request {
	request := fsm.Request{
		Tenant: fsm.ComputeDigest(tenant), Scope: fsm.ComputeScopeDigest(tenant, principal), ID: fsm.ComputeDigest(id),
		CostUnits: costUnits, Fingerprint: uint64(costUnits),
	}
	if principal != "" {
		request.Principal = fsm.ComputeDigest(principal)
	}
	return request
}

// nextRequest returns a request from tenant acme with an unused ID.
func (r *replica) nextRequest(principal string, costUnits int64) fsm.Request {
	r.nextID++
	return newRequest("acme", principal, fmt.Sprint(r.nextID), costUnits)
}

func (r *replica) expectStatus(request fsm.Request, expected fsm.Status) fsm.Result {
	r.t.Helper()
	result := r.apply(proposeRequests(request))[0]
	if result.Status != expected {
		r.t.Fatalf("actual %+v, expected status %d", result, expected)
	}
	return result
}

// expectPasses sends sentCount requests of cost 1 and checks how many are allowed.
func (r *replica) expectPasses(principal string, sentCount, expected int) {
	r.t.Helper()
	passCount := 0
	for range sentCount {
		if r.apply(proposeRequests(r.nextRequest(principal, 1)))[0].Status == fsm.Passed {
			passCount++
		}
	}
	if passCount != expected {
		r.t.Fatalf("%d of %d passed for %q, expected %d", passCount, sentCount, principal, expected)
	}
}

func saveSnapshot(t testingT, snapshot *fsm.Snapshot) []byte {
	var data bytes.Buffer
	if err := snapshot.Save(&data); err != nil {
		t.Fatalf("saving: %v", err)
	}
	return data.Bytes()
}

func restoreSnapshot(t testingT, snapshot *fsm.Snapshot) *fsm.State {
	state, err := fsm.Restore(bytes.NewReader(saveSnapshot(t, snapshot)))
	if err != nil {
		t.Fatalf("restoring: %v", err)
	}
	return state
}

func (r *replica) restart() { r.state = restoreSnapshot(r.t, r.state.Snapshot()) }

func newTokenChange(name, role string, secrets ...string) fsm.Change {
	token := fsm.Token{Name: name, Role: role}
	for _, secret := range secrets {
		token.Secrets = append(token.Secrets, fsm.ComputeDigest(secret))
	}
	return fsm.Change{Kind: fsm.SetTokens, Tokens: []fsm.Token{token}}
}

func newRestrictionChange(name, fields string, durationMs int64) fsm.Change {
	text := fmt.Sprintf("{name: %s, %s}", name, fields)
	return fsm.Change{
		Kind: fsm.AddRestriction,
		Rule: fsm.RuleChange{Name: name, Text: text, DurationMs: durationMs, MayReplace: true},
	}
}

// withRuleMatches returns a copy of request that matches rules, all with the same key.
func withRuleMatches(request fsm.Request, key string, rules ...string) fsm.Request {
	matches, digest := fsm.AppendRuleMatchesHeader(nil, 0, false), fsm.ComputeDigest(key)
	for _, rule := range rules {
		matches = fsm.AppendRuleMatch(matches, rule, match.Key(digest[:]))
	}
	request.RuleMatches = fsm.RuleMatches(matches)
	return request
}

func (r *replica) expectRejection(change fsm.Change, reason string) {
	r.t.Helper()
	before := r.state.Snapshot().Digest()
	if actual := r.apply(proposeChange(change))[0]; actual.Status != fsm.Rejected ||
		!strings.Contains(actual.Reason, reason) {
		r.t.Fatalf("actual %+v, expected a rejection containing %q", actual, reason)
	}
	if r.state.Snapshot().Digest() != before {
		r.t.Fatalf("the rejection %q changed the state", reason)
	}
}

func (r *replica) expectRuleStatus(principal, key string, expected fsm.Status, rules ...string) fsm.Result {
	r.t.Helper()
	return r.expectStatus(withRuleMatches(r.nextRequest(principal, 1), key, rules...), expected)
}

func (r *replica) submit(request fsm.Request) fsm.Result { return r.apply(proposeRequests(request))[0] }

func formatBaseLimit(capacity int) string {
	return fmt.Sprintf("name: base, capacity: %d, refill: 1/24h", capacity)
}

func areResultsEqual(a, b fsm.Result) bool {
	if a.Label != nil && b.Label != nil && *a.Label == *b.Label {
		a.Label = b.Label
	}
	return a == b
}

func (r *replica) submitChange(change fsm.Change) fsm.Result {
	return r.apply(proposeChange(change))[0]
}
