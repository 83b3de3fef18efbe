package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/transport"
)

// peersFile holds the members' last known addresses, so that nodes that have moved
// or joined find each other after a full restart. The node can start without it.
const peersFile = "peers.json"

func (n *node) loadKnownPeers() (peers []transport.Seed) {
	data, err := os.ReadFile(filepath.Join(n.settings.DataDir, peersFile))
	if err == nil {
		err = json.Unmarshal(data, &peers)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.logger.Warn("reading the known peers failed; using only the addresses in the settings",
			"file", peersFile, "error", err)
		return nil
	}
	return peers
}

// watchPeers rewrites peersFile whenever the members' addresses change.
func (n *node) watchPeers(ctx context.Context, member *cluster.Node) {
	var savedPeers []transport.Seed
	runPeriodically(ctx, pollInterval, func() {
		var peers []transport.Seed
		memberNames := member.MemberNames()
		for _, peer := range n.network.Peers() {
			if slices.Contains(memberNames, peer.Name) {
				peers = append(
					peers,
					transport.Seed{Name: peer.Name, Peer: peer.PeerAddress, Gossip: peer.GossipAddress},
				)
			}
		}
		if slices.Equal(peers, savedPeers) {
			return
		}
		savedPeers = peers
		data, err := json.Marshal(peers)
		if directory := n.settings.DataDir; err == nil {
			err = renameio.WriteFile(filepath.Join(directory, peersFile), data, 0o600, renameio.WithTempDir(directory))
		}
		if err != nil {
			n.logger.Warn("saving the members' addresses failed", "error", err)
		}
	})
}
