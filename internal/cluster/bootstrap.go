package cluster

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

// bootstrapper creates the first Raft configuration of a new cluster.
type bootstrapper struct {
	*localNode
	raft     raftNode
	peers    *peerClient
	election electionStarter

	// waitReason is the latest reason why this node has no log yet, or nil.
	waitReason atomic.Pointer[string]
}

// describeProgress returns what a node without a log is waiting for.
func (b *bootstrapper) describeProgress() string {
	if reason := b.waitReason.Load(); reason != nil {
		return *reason
	}
	return "the cluster has not formed yet"
}

// runBootstrapLoop returns once this node has a log. Only the initial member whose name sorts
// first bootstraps the cluster, and only if all initial members respond and no known node has data.
func (b *bootstrapper) runBootstrapLoop() {
	const pollInterval = 50 * time.Millisecond
	for ; b.raft.LastIndex() == 0 && b.ctx.Err() == nil; sleep.For(b.ctx, pollInterval) {
		configuration, waitReason := b.checkInitialMembers()
		if waitReason == "" && slices.Min(b.options.InitialMembers) == b.options.Name {
			if err := b.bootstrapCluster(configuration); err != nil {
				waitReason = "forming the cluster: " + err.Error()
			} else if b.ctx.Err() == nil {
				b.options.Logger.Info("formed the cluster", "members", describeMembers(configuration))
				// No other node can be a candidate yet, so there is no need to wait for the election timeout.
				b.election.startElection()
			}
		}
		if waitReason != "" && waitReason != b.describeProgress() {
			if b.waitReason.Store(&waitReason); b.raft.LastIndex() == 0 {
				b.options.Logger.Info(waitReason)
			}
		}
	}
}

// checkInitialMembers returns the initial configuration, or the reason why bootstrap must wait.
func (b *bootstrapper) checkInitialMembers() (configuration raft.Configuration, waitReason string) {
	missing := slices.Clone(b.options.InitialMembers)
	for report := range b.peers.streamReports(b.ctx, b.peers.mergePeerNames(missing), reportRequest{}) {
		switch name, id := report.Status.Name, report.serverID(); {
		case report.LastIndex > 0 && slices.Contains(report.Members, b.id):
			return configuration, "this node is waiting for the leader to send it the log"
		case report.LastIndex > 0:
			return configuration, fmt.Sprintf(
				"this node is empty and the cluster exists without it; run `quorumgate member add %s`", b.options.Name)
		case !slices.Contains(b.options.InitialMembers, name):
			// Other empty nodes do not take part in bootstrap.
		case report.BootstrapConfigHash != hashBootstrapConfig(&b.options):
			return configuration, fmt.Sprintf(
				"the cluster cannot form: %s has different initial members, policy keys or tokens than this node", name)
		default:
			missing = slices.DeleteFunc(missing, func(member string) bool { return member == name })
			configuration.Servers = append(configuration.Servers, raft.Server{ID: id, Address: raft.ServerAddress(id)})
		}
	}
	if len(missing) > 0 {
		return configuration, "the cluster forms when all initial members are up; waiting for " +
			strings.Join(missing, ", ")
	}
	return configuration, ""
}

// bootstrapCluster writes the first log entry or, with Options.RestoreFile, the first snapshot.
func (b *bootstrapper) bootstrapCluster(configuration raft.Configuration) error {
	if b.options.RestoreFile != "" {
		return b.restoreBackup(b.options.RestoreFile, configuration)
	}
	return awaitFuture(b.ctx, b.raft.BootstrapCluster(configuration))
}

// hashBootstrapConfig hashes the settings that must be equal on all initial members.
// Nodes of different releases compare the hash, so its input format must not change.
func hashBootstrapConfig(options *Options) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %x %q",
		slices.Sorted(slices.Values(options.InitialMembers)), options.PolicyKeys, options.Tokens.All)))
}
