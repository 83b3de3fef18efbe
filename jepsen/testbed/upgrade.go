package testbed

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

// ListOutdatedMembers returns the members on which Options.PreviousBinary is installed.
func (t *Testbed) ListOutdatedMembers() []string {
	return slices.DeleteFunc(t.Members(), func(name string) bool { return !t.outdated[name] })
}

// InstallCurrentBuild takes effect when the node next starts.
func (t *Testbed) InstallCurrentBuild(name string) {
	t.outdated[name] = false
	t.Cluster.Node(name).SetBinary(t.Binary)
}

// InstallPreviousRelease takes effect when the node next starts.
func (t *Testbed) InstallPreviousRelease(name string) {
	t.outdated[name] = true
	t.Cluster.Node(name).SetBinary(t.PreviousBinary)
}

// CheckLevelRaised returns an error unless a member's ledger shows the level of that member's build.
func (t *Testbed) CheckLevelRaised(ctx context.Context) error {
	target := t.ListEndpoints()[0]
	status, err := t.API.FetchStatus(ctx, target, "local=true", digestTimeout)
	if err != nil {
		return err
	}
	buildLevel := status.Nodes[0].Level
	for record, err := range t.findLedger(target).Records(ctx, client.EvidenceQuery{Log: api.LogLedger}) {
		if err != nil || parseRaisedLevel(&record) == buildLevel {
			return err
		}
	}
	return fmt.Errorf("the ledger has no record of level %d", buildLevel)
}

// parseRaisedLevel returns the level to which record raises the cluster, or 0.
func parseRaisedLevel(record *api.Record) (level uint64) {
	if record.Change == "level" {
		_, _ = fmt.Sscan(record.Text, &level) // Any other text leaves 0, which the checker reports.
	}
	return level
}
