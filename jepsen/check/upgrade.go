package check

import (
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// UpgradeCompletes requires that digests of different releases were compared, and that the cluster then raised its
// level. ReplicasAgree compares the digests. FaultsHandled reports an older node that halts because the level rose
// too early.
var UpgradeCompletes = Checker{
	Name:  "upgrade-completes",
	Claim: "Nodes of two releases applied the same entries, and the level rose once all of them were upgraded.",
	Check: func(h *history.History, f *Findings) {
		var buildLevel uint64
		comparisonCount := 0
		for _, poll := range h.Polls {
			for _, node := range poll.Nodes {
				buildLevel = max(buildLevel, node.Level)
				if node.StateDigest != "" && slices.ContainsFunc(poll.Nodes, func(other api.NodeStatus) bool {
					return other.Level > node.Level && other.StateDigest != "" && other.StateIndex == node.StateIndex
				}) {
					comparisonCount++
				}
			}
		}
		for _, ledger := range h.Ledgers {
			if ledger.Level != buildLevel {
				f.ReportViolation("the ledger of %s ends at level %d, expected level %d",
					ledger.Node, ledger.Level, buildLevel)
			}
		}
		f.SetExaminedCount(comparisonCount, "state digests compared between releases")
	},
}
