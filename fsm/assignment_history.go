package fsm

import (
	"cmp"
	"crypto/ed25519"
	"slices"
	"sort"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// assignmentHistory determines which limits apply to a caller, both now and in recent epochs.
//
// A change of policy or tier can affect any number of buckets, and updating them all at once would
// stall decisions. Instead, each such change increments the epoch counter, and a bucket replays the
// epochs that it missed the next time it is loaded. The background sweep loads every bucket
// periodically, after which the history of older epochs is compacted.
type assignmentHistory struct {
	epoch uint64
	// compactedEpoch is an epoch that every bucket has reached. Earlier history has been discarded.
	compactedEpoch uint64
	// policyEpochs is in ascending order; the last element is the active policy.
	policyEpochs []policyEpoch
	entitlements entitlementTable
	// tierChanges is keyed by deriveSubjectKey.
	tierChanges     map[table.Key][]tierChange
	tierChangeCount int
}

// epochStart is an epoch number and the cluster time at which that epoch began.
type epochStart struct {
	epoch uint64
	atMs  int64
}

// policyEpoch is a policy and calendar, with the epoch in which they became active.
type policyEpoch struct {
	epochStart
	compiled *compiledPolicy
	// signingKeys verified the policy. They may have been retired since.
	signingKeys []ed25519.PublicKey
}

// tierChange records that a subject's entitlement changed. previousTier is empty if it had none.
type tierChange struct {
	epochStart
	previousTier string
}

// resolvedLimits is the limits that apply to a caller, with the receipt of the change that assigned
// its tier. The receipt is zero for the default tier.
type resolvedLimits struct {
	limits             []*compiledLimit
	entitlementReceipt Digest
}

func newAssignmentHistory() assignmentHistory {
	return assignmentHistory{
		tierChanges:  map[table.Key][]tierChange{},
		entitlements: entitlementTable{tiers: make([]tierUsage, 1)},
	}
}

func (a *assignmentHistory) currentPolicy() *compiledPolicy {
	return a.policyEpochs[len(a.policyEpochs)-1].compiled
}

// resolveLimits returns the limits that currently apply to caller.
func (a *assignmentHistory) resolveLimits(caller *callerIdentity) (resolved resolvedLimits) {
	var tiers [2]string // The tenant's tier, then the principal's.
	for i, subject := range [...]*table.Key{&caller.tenant, &caller.scope} {
		if row := a.entitlements.rows.Get(subject); row != nil {
			var receipt *Digest
			if tiers[i], receipt = a.entitlements.effectiveTier(row, a.epoch); tiers[i] != "" && !caller.isAnonymous {
				resolved.entitlementReceipt = *receipt
			}
		}
	}
	resolved.limits = a.currentPolicy().selectLimits(caller, tiers[1], tiers[0])
	return resolved
}

func (a *assignmentHistory) startEpoch(nowMs int64) epochStart {
	a.epoch++
	return epochStart{a.epoch, nowMs}
}

func (a *assignmentHistory) setPolicy(compiled *compiledPolicy, keys []ed25519.PublicKey, nowMs int64) {
	a.policyEpochs = append(a.policyEpochs, policyEpoch{a.startEpoch(nowMs), compiled, keys})
}

// setEntitlement assigns entitlement.Tier to its subject in a new epoch. An empty tier removes the
// entitlement.
func (a *assignmentHistory) setEntitlement(entitlement *Entitlement, receipt Digest, nowMs int64) {
	key := entitlement.key()
	a.promoteStagedTier(key)
	previousTier := a.findTierAt(&key, a.epoch)
	a.addTierChange(key, tierChange{a.startEpoch(nowMs), previousTier})
	id := a.entitlements.internTier(entitlement.Tier)
	a.entitlements.updateRow(key, entitlement, func(row *entitlementRow) { row.tier, row.receipt = id, receipt })
}

func (a *assignmentHistory) addTierChange(subject table.Key, change tierChange) {
	a.tierChanges[subject] = append(a.tierChanges[subject], change)
	a.tierChangeCount++
}

// findTierAt returns the tier that subject was entitled to during epoch, or "" if it had no
// entitlement.
func (a *assignmentHistory) findTierAt(subject *table.Key, epoch uint64) string {
	if later := filterAfterEpoch(a.tierChanges[*subject], epoch); len(later) > 0 {
		return later[0].previousTier
	}
	if row := a.entitlements.rows.Get(subject); row != nil {
		tier, _ := a.entitlements.effectiveTier(row, epoch)
		return tier
	}
	return ""
}

// listMissedEpochs returns, in ascending order, the epochs after epoch that may have changed the
// limits of caller.
func (a *assignmentHistory) listMissedEpochs(caller *callerIdentity, epoch uint64) []epochStart {
	var starts []epochStart
	for _, e := range filterAfterEpoch(a.policyEpochs, epoch) {
		starts = append(starts, e.epochStart)
	}
	if last := &a.entitlements.lastImport; last.epoch > epoch {
		starts = append(starts, last.epochStart)
	}
	for _, subject := range [...]table.Key{caller.tenant, caller.scope} {
		for _, change := range filterAfterEpoch(a.tierChanges[subject], epoch) {
			starts = append(starts, change.epochStart)
		}
	}
	slices.SortFunc(starts, func(x, y epochStart) int { return cmp.Compare(x.epoch, y.epoch) })
	return starts
}

// findDefinitionAt returns the definition that a bucket with the definition previous had in epoch.
// If caller did not have that limit in epoch, the bucket keeps previous and continues to drain.
func (a *assignmentHistory) findDefinitionAt(
	caller *callerIdentity,
	previous *limitDefinition,
	epoch uint64,
) *limitDefinition {
	compiled := a.policyEpochs[max(0, len(a.policyEpochs)-len(filterAfterEpoch(a.policyEpochs, epoch))-1)].compiled
	principalTier, tenantTier := a.findTierAt(&caller.scope, epoch), a.findTierAt(&caller.tenant, epoch)
	for _, limit := range compiled.selectLimits(caller, principalTier, tenantTier) {
		if limit.Name == previous.name && limit.Per == previous.per {
			return limit.definition
		}
	}
	return previous
}

// compact discards the history that buckets at or after epoch do not need. It does not modify the
// existing slices, because a snapshot may be reading them.
func (a *assignmentHistory) compact(epoch uint64) {
	if retainedCount := len(filterAfterEpoch(a.policyEpochs, epoch)) + 1; retainedCount < len(a.policyEpochs) {
		a.policyEpochs = slices.Clone(a.policyEpochs[len(a.policyEpochs)-retainedCount:])
	}
	if a.compactedEpoch = epoch; a.tierChangeCount == 0 {
		return
	}
	retained := map[table.Key][]tierChange{}
	a.tierChangeCount = 0
	for subject, all := range a.tierChanges {
		if later := filterAfterEpoch(all, epoch); len(later) > 0 {
			retained[subject] = later
			a.tierChangeCount += len(later)
		}
	}
	a.tierChanges = retained
}

func (e epochStart) epochNumber() uint64 { return e.epoch }

// filterAfterEpoch returns the suffix of the sorted events whose epoch is greater than epoch.
func filterAfterEpoch[E interface{ epochNumber() uint64 }](events []E, epoch uint64) []E {
	return events[sort.Search(len(events), func(i int) bool { return events[i].epochNumber() > epoch }):]
}
