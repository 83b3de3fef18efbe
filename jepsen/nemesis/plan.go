package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Kind is one kind of fault.
type Kind struct {
	Name, Description string
	inject            func(*episode) error
	// isExclusive is set for a fault that requires a converged cluster and allows no secondary fault.
	isExclusive bool
	// canBeSecondary is set for a fault that can start while another is active.
	canBeSecondary bool
	// needsProxies is set for a fault that network namespaces do not support.
	needsProxies bool
}

// Kinds lists every fault.
var Kinds = []Kind{
	{Name: "kill-leader", Description: "kill -9 the leader", inject: newKillFault(selectLeader)},
	{Name: "kill-follower", Description: "kill -9 a follower", inject: newKillFault(selectFollower)},
	{Name: "kill-majority", Description: "kill -9 a majority at once", inject: newKillFault(selectMajority)},
	{Name: "kill-all", Description: "kill -9 every node at once", inject: newKillFault(selectAllNodes)},
	{Name: "terminate", Description: "SIGTERM the leader", inject: terminateLeader},
	{Name: "pause-leader", Description: "SIGSTOP the leader", inject: newPauseFault(selectLeader)},
	{
		Name:        "pause-some",
		Description: "SIGSTOP a follower or a majority",
		inject:      newPauseFault(selectEither(selectFollower, selectMajority)),
	},
	{Name: "isolate-leader", Description: "partition the leader from the followers", inject: isolateLeader},
	{Name: "split", Description: "cut every node from every other", inject: cutAllLinks},
	{Name: "one-way", Description: "cut what the leader sends, or what it receives", inject: cutOneDirection},
	{
		Name:        "bridge",
		Description: "split the cluster in two, with one node that sees both sides",
		inject:      createBridgePartition,
	},
	{Name: "flap", Description: "isolate and reconnect nodes, faster than an election", inject: flapPartitions},
	{
		Name:           "delay",
		Description:    "delay all traffic between nodes (proxies only)",
		inject:         delayTraffic,
		canBeSecondary: true,
		needsProxies:   true,
	},
	{Name: "loss", Description: "lose packets between nodes", inject: dropPackets, canBeSecondary: true},
	{
		Name:           "clock-one",
		Description:    "move one wall clock by up to a day, either way, and back",
		inject:         newClockJumpFault(selectEither(selectLeader, selectFollower)),
		canBeSecondary: true,
	},
	{
		Name:        "clock-all",
		Description: "move every wall clock, and back",
		inject:      newClockJumpFault(selectAllNodes),
		isExclusive: true,
	},
	{Name: "disk-full", Description: "fail a node's writes with ENOSPC", inject: fillDisk},
	{Name: "disk-hung", Description: "block a node's writes", inject: hangDisk},
	{Name: "power-cut", Description: "kill -9 a majority or all, and drop what they had not synced", inject: cutPower},
	{
		Name:        "lose-unsynced",
		Description: "drop the leader's pending writes, and continue without the followers that have them",
		inject:      loseUnsyncedWrites,
		isExclusive: true,
	},
	{
		Name:        "damage-log",
		Description: "flip a bit in one node's log, or truncate it; then repair the node",
		inject:      newCorruptionFault(findLogFile),
		isExclusive: true,
	},
	{
		Name:        "damage-snapshot",
		Description: "flip a bit in one node's newest snapshot, or truncate it; then repair the node",
		inject:      newCorruptionFault(findNewestSnapshot),
		isExclusive: true,
	},
	{
		Name:        "wipe",
		Description: "delete one node's data, restart it and add it again",
		inject:      wipeNode,
		isExclusive: true,
	},
	{Name: "transfer", Description: "transfer leadership", inject: transferLeadership, canBeSecondary: true},
	{
		Name:           "resize",
		Description:    "add or remove a member, between three and five",
		inject:         resizeCluster,
		canBeSecondary: true,
	},
}

// SelectKinds returns the kinds with the given names or, if names is empty, all kinds that the network supports.
func SelectKinds(names []string, hasProxies bool) ([]Kind, error) {
	possible := slices.DeleteFunc(slices.Clone(Kinds), func(k Kind) bool { return k.needsProxies && !hasProxies })
	if len(names) == 0 {
		return possible, nil
	}
	var chosen []Kind
	for _, name := range names {
		i := slices.IndexFunc(possible, func(k Kind) bool { return k.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q on this network; `jepsen faults` lists them", name)
		}
		chosen = append(chosen, possible[i])
	}
	return chosen, nil
}

// Episode is one step of a plan.
type Episode struct {
	// Faults is the primary fault, optionally followed by a secondary fault.
	Faults []Kind
	// Duration is how long the faults stay active.
	Duration time.Duration
	// PauseAfter is the pause after the faults are reverted. If WaitForRecovery is set, it starts at the next verdict.
	PauseAfter      time.Duration
	WaitForRecovery bool
	Seed            uint64
}

func (e Episode) String() string {
	var names []string
	for _, kind := range e.Faults {
		names = append(names, kind.Name)
	}
	return fmt.Sprintf("%s for %v", strings.Join(names, " + "), e.Duration)
}

// GeneratePlan returns random episodes whose total duration is about length. It cycles through shuffled permutations
// of kinds. Consecutive seeds start with consecutive kinds.
func GeneratePlan(seed uint64, length time.Duration, kinds []Kind) []Episode {
	// recoveryTime estimates the duration of an episode in addition to Duration and PauseAfter.
	const recoveryTime = 300 * time.Millisecond
	random := rand.New(rand.NewPCG(seed, 0))
	randomDuration := func(minMs, maxMs int) time.Duration {
		return time.Duration(minMs+random.IntN(maxMs-minMs)) * time.Millisecond
	}
	secondaryKinds := slices.DeleteFunc(slices.Clone(kinds), func(k Kind) bool { return !k.canBeSecondary })
	var plan []Episode
	for round := []int{int(seed % uint64(len(kinds)))}; length > 0; round = round[1:] {
		if len(round) == 0 {
			round = random.Perm(len(kinds))
		}
		primary := kinds[round[0]]
		e := Episode{
			Faults:          []Kind{primary},
			Duration:        randomDuration(150, 1100),
			PauseAfter:      randomDuration(0, 300),
			WaitForRecovery: random.IntN(4) > 0,
			Seed:            random.Uint64(),
		}
		if len(secondaryKinds) > 0 && !primary.isExclusive && random.IntN(2) == 0 {
			if secondary := secondaryKinds[random.IntN(len(secondaryKinds))]; secondary.Name != primary.Name {
				e.Faults = append(e.Faults, secondary)
			}
		}
		plan = append(plan, e)
		length -= e.Duration + e.PauseAfter + recoveryTime
	}
	return plan
}
