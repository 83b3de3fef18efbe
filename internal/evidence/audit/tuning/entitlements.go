package tuning

import (
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
)

// entitlement is a tier and the receipt of the change that assigned it. The zero value means no entitlement.
type entitlement struct {
	tier    string
	receipt fsm.Digest
}

// entitlementTracker replays the recorded entitlement changes on machine.
type entitlementTracker struct {
	machine *machine
	// entitlements is keyed by tenant digest or by principal scope digest.
	entitlements map[fsm.Digest]entitlement
	staged       map[fsm.Digest]string
	// inferredCount counts the entitlements whose change records are not in the evidence.
	inferredCount int
}

func selectSubjectKey(s *fsm.Subject) fsm.Digest {
	if s.Principal.IsZero() {
		return s.Tenant
	}
	return s.Scope
}

func (t *entitlementTracker) applyChange(r *fsm.Record) {
	switch c := r.Change; c.Kind {
	case fsm.SetEntitlement, fsm.RemoveEntitlement:
		for i := range c.Subjects {
			t.setTiers(map[fsm.Digest]string{selectSubjectKey(&c.Subjects[i]): c.Text}, r.Receipt)
		}
	case fsm.BeginImport, fsm.AbortImport:
		clear(t.staged)
	case fsm.StageImport:
		for i, tier := range strings.Split(c.Text, ",") {
			if i < len(c.Subjects) {
				t.staged[selectSubjectKey(&c.Subjects[i])] = tier
			}
		}
	case fsm.CommitImport:
		t.setTiers(t.staged, r.Receipt)
		clear(t.staged)
	}
}

func (t *entitlementTracker) setTiers(tierBySubject map[fsm.Digest]string, receipt fsm.Digest) {
	for subject, tier := range tierBySubject {
		t.entitlements[subject] = entitlement{}
		if tier != "" {
			t.entitlements[subject] = entitlement{tier, receipt}
		}
	}
	t.machine.SetTiersByDigest(tierBySubject)
}

// inferFromDecision assigns the caller the tier in decision, to compensate for changes that precede the
// evidence. A record does not state whether the entitlement was the tenant's or the principal's, so it is
// attributed to the tenant until another record contradicts that.
func (t *entitlementTracker) inferFromDecision(decision *fsm.Decision) {
	request := &decision.Request
	var recorded entitlement
	if !decision.Entitlement.IsZero() {
		recorded = entitlement{decision.Verdict.Label.Tier, decision.Entitlement}
	}
	principalEntitlement := t.entitlements[request.Scope]
	tenantEntitlement, tenantKnown := t.entitlements[request.Tenant]
	switch {
	case request.IsAnonymous(),
		principalEntitlement.tier != "" && principalEntitlement == recorded,
		principalEntitlement.tier == "" && tenantEntitlement == recorded:
	case recorded.tier == "":
		t.setTiers(map[fsm.Digest]string{request.Tenant: "", request.Scope: ""}, fsm.Digest{})
	case tenantEntitlement == recorded:
		t.setTiers(map[fsm.Digest]string{request.Scope: ""}, fsm.Digest{})
	default:
		subject := request.Tenant
		if tenantKnown {
			subject = request.Scope
		}
		t.inferredCount++
		t.setTiers(map[fsm.Digest]string{subject: recorded.tier}, recorded.receipt)
	}
}
