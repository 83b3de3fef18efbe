package fsm_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

// stageNumbered stages principals 0 to count-1 of tenant acme.
func (r *replica) stageNumbered(id string, count int, tier string) {
	for r.submitChange(newImportChange(fsm.BeginImport, id)).Status == fsm.Busy {
		r.advanceTime(20)
	}
	for from := 0; from < count; from += fsm.MaxStageBatchSize {
		var rows []fsm.Entitlement
		for i := from; i < min(count, from+fsm.MaxStageBatchSize); i++ {
			rows = append(rows, fsm.Entitlement{TenantID: "acme", PrincipalID: fmt.Sprint(i), Tier: tier})
		}
		r.mustChange(newImportChange(fsm.StageImport, id, rows...))
		r.records = nil
	}
}

func (r *replica) importNumbered(id string, count int, tier string) {
	r.stageNumbered(id, count, tier)
	r.mustChange(newImportChange(fsm.CommitImport, id))
}

// listEntitlements reads every page, and calls betweenPages after each except the last.
func (r *replica) listEntitlements(tenant string, betweenPages func()) map[fsm.Entitlement]bool {
	all := map[fsm.Entitlement]bool{}
	change := fsm.Change{Kind: fsm.ListEntitlements, Entitlement: fsm.Entitlement{TenantID: tenant}}
	for {
		var page []fsm.Entitlement
		result := r.submitChange(change)
		page, change.Cursor = result.Entitlements()
		for _, e := range page {
			all[e] = true
		}
		if change.Cursor == 0 {
			return all
		}
		betweenPages()
	}
}

func (r *replica) expectTier(principal, expected string) {
	r.t.Helper()
	actual := r.expectStatus(withKindAndCost(r.nextRequest(principal, 0), fsm.Peek, 0), fsm.Done).Label.Tier
	if actual != expected {
		r.t.Fatalf("%q is on tier %q, expected %q", principal, actual, expected)
	}
}

func TestEntitlementImportIsAtomic(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	r.stageNumbered("abandoned", 5000, "pro")
	r.expectTier("7", "free")
	r.expectRejection(r.newPolicyChange(formatTier(formatBaseLimit(1))), `drops tier "pro"`)
	r.expectRejection(
		newImportChange(fsm.StageImport, "abandoned", fsm.Entitlement{TenantID: "a", Tier: "pro"},
			fsm.Entitlement{TenantID: "b", Tier: "gold"}),
		`no tier "gold"`,
	)
	if actual := r.submitChange(newImportChange(fsm.BeginImport, "other")); actual.Status != fsm.Busy ||
		len(r.listEntitlements("", func() {})) > 0 {
		t.Fatalf("a second import returned %+v, or staged rows are listed", actual)
	}
	r.advanceTime(fsm.ImportIdleTimeoutMs + 1000)
	r.expectRejection(newImportChange(fsm.CommitImport, "abandoned"), "not open")

	r.stageNumbered("real", 3000, "pro")
	r.restart()
	first := r.submitChange(newImportChange(fsm.CommitImport, "real"))
	for range 2 {
		r.expectTier("2999", "pro")
		r.expectTier("3000", "free")
		r.expectStatus(r.nextRequest("5", 1), fsm.Passed)
		if actual := r.records[len(r.records)-1].Decision.Entitlement; actual != first.Receipt ||
			r.state.Summary().Entitlements != 3000 {
			t.Fatalf("entitlement receipt %v, summary %+v; expected the commit's receipt and 3000 entitlements", actual,
				r.state.Summary())
		}
		if retry := r.submitChange(newImportChange(fsm.CommitImport, "real")); retry.Status != fsm.Done ||
			retry.Receipt != first.Receipt {
			t.Fatalf("original %+v, retry %+v", first, retry)
		}
		r.advanceTime(5000)
	}
}

func TestEntitlementTableEnforcesCapacity(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers+"tables: {entitlements: 2}")
	r.importNumbered("i", 2, "pro")
	r.expectRejection(newEntitlementChange("acme", "u", "pro"), "tables.entitlements")
	r.mustChange(newEntitlementChange("acme", "0", "free"))
	r.mustChange(newRemovalChange("acme", "1"))
	r.mustChange(newEntitlementChange("acme", "u", "pro"))
}

func TestRemovalsBetweenPagesOmitNoEntitlement(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	r.importNumbered("i", 3500, "pro")
	removed := 0
	listed := r.listEntitlements("acme", func() {
		for range 300 {
			r.mustChange(newRemovalChange("acme", fmt.Sprint(removed)))
			removed++
		}
	})
	for i := removed; i < 3500; i++ {
		if !listed[fsm.Entitlement{TenantID: "acme", PrincipalID: fmt.Sprint(i), Tier: "pro"}] {
			t.Fatalf("principal %d is not listed", i)
		}
	}
}

func TestNamesOfEveryLengthAreListed(t *testing.T) {
	r, expected := newReplicaWithPolicy(t, twoTiers), map[fsm.Entitlement]bool{}
	r.mustChange(newEntitlementChange("other", "", "pro"))
	for length := range 257 {
		e := fsm.Entitlement{TenantID: "démo", PrincipalID: strings.Repeat("p", length), Tier: "pro"}
		expected[e] = true
		r.mustChange(fsm.Change{Kind: fsm.SetEntitlement, Entitlement: e})
	}
	if r.restart(); !maps.Equal(r.listEntitlements("démo", func() {}), expected) {
		t.Error("the list differs")
	}
}

func TestImportPreservesTierReferencedByOneRow(t *testing.T) {
	r := newReplicaWithPolicy(t,
		slowRefillTiers+"  - {name: top, limits: [{name: base, capacity: 300, refill: 1/24h}]}\n")
	r.mustChange(newEntitlementChange("acme", "0", "pro"))
	r.stageNumbered("aborted", 1, "top")
	r.expectTier("0", "pro")
	r.mustChange(newImportChange(fsm.AbortImport, "aborted"))
	r.advanceTime(1000)
	r.expectTier("0", "pro")

	r.mustChange(newRemovalChange("acme", "0"))
	r.stageNumbered("committed", 1, "pro")
	r.mustChange(newEntitlementChange("acme", "0", "top"))
	r.mustChange(newImportChange(fsm.CommitImport, "committed"))
	r.expectTier("0", "pro")
}
