package nemesis

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

// These are not in Kinds, because they need a testbed that starts on the previous release.
var (
	upgradeKind  = Kind{Name: "upgrade", inject: upgradeMember}
	rollbackKind = Kind{Name: "rollback", inject: rollBackMember}
)

// InsertUpgrades interleaves a rolling upgrade with plan: one member is upgraded and rolled back, and then every
// member is upgraded. The last part of plan runs while and after the cluster level rises.
func InsertUpgrades(plan []Episode, seed uint64) []Episode {
	random := rand.New(rand.NewPCG(seed, 1))
	steps := append([]Kind{upgradeKind, rollbackKind}, slices.Repeat([]Kind{upgradeKind}, testbed.InitialNodeCount)...)
	var merged []Episode
	for i, kind := range steps {
		duration := time.Duration(random.IntN(300)) * time.Millisecond
		merged = append(merged,
			Episode{Faults: []Kind{kind}, Duration: duration, WaitForRecovery: true, Seed: random.Uint64()})
		merged = append(merged, plan[i*len(plan)/len(steps):(i+1)*len(plan)/len(steps)]...)
	}
	return merged
}

func upgradeMember(e *episode) error {
	outdated := e.shuffleNames(e.ListOutdatedMembers())
	if len(outdated) == 0 {
		e.addDetail("every member is upgraded already")
		return nil
	}
	if len(outdated) < len(e.Members()) {
		// Under faults, the periodic comparison can miss the whole mixed-version period.
		if err := e.WaitUntil(e.ctx, "state digests", func() error { return e.RecordStateDigests(e.ctx) }); err != nil {
			return err
		}
	}
	e.addDetail("killed and upgraded %s", e.formatNodes(outdated[0]))
	e.InstallCurrentBuild(outdated[0])
	return e.Kill(outdated[0])
}

func rollBackMember(e *episode) error {
	outdated := e.ListOutdatedMembers()
	isOutdated := func(name string) bool { return slices.Contains(outdated, name) }
	upgraded := slices.DeleteFunc(e.shuffleNames(e.Members()), isOutdated)
	// Only a member that was never upgraded guarantees that the level has not risen.
	if len(outdated) == 0 || len(upgraded) == 0 {
		e.addDetail("no member can be rolled back")
		return nil
	}
	e.addDetail("killed and rolled back %s", e.formatNodes(upgraded[0]))
	e.InstallPreviousRelease(upgraded[0])
	return e.Kill(upgraded[0])
}
