package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/provision"
)

// compareKeys returns an error that lists the node's files in the cluster directory that it has not loaded, or nil
// if there are none.
func compareKeys(cluster *provision.ClusterDirectory, node api.NodeStatus) error {
	if node.Keys == nil {
		return fmt.Errorf("%s is unreachable; start it, or remove it from the cluster", node.Name)
	}
	expected, err := cluster.ReadNodeFingerprints(node.Name)
	if err != nil {
		return fmt.Errorf("%s's keys cannot be compared with the cluster directory: %w", node.Name, err)
	}
	var stale []string
	if !slices.Equal(node.Keys.TrustedCAs, expected.TrustedCAs) {
		stale = append(stale, "ca.pem")
	}
	if node.Keys.Certificate != expected.Certificate {
		stale = append(stale, "node.pem", "node.key")
	}
	if !slices.Equal(node.Keys.GossipKeys, expected.GossipKeys) {
		stale = append(stale, "gossip.key")
	}
	if len(stale) == 0 {
		return nil
	}
	remedy := fmt.Sprintf("%s is not using the %s in %s; copy that to its host",
		node.Name, strings.Join(stale, ", "), filepath.Join(cluster.Dir, node.Name))
	return errors.New(strings.Join(append([]string{remedy}, node.Warnings...), "; "))
}

func printKeys(app *app, cmd *cobra.Command, status api.Status) error {
	byNode := map[string]*api.NodeKeys{}
	rows := [][]string{{"NODE", "VALID UNTIL", "ISSUER", "TRUSTS", "GOSSIP KEYS"}}
	for _, node := range status.Nodes {
		if keys := node.Keys; node.Member {
			byNode[node.Name] = keys
			rows = append(rows, []string{
				node.Name, time.UnixMilli(keys.ExpiresAtMs).UTC().Format(time.DateOnly), keys.Issuer,
				strings.Join(keys.TrustedCAs, ","), strings.Join(keys.GossipKeys, ","),
			})
		}
	}
	return printData(app, cmd, byNode, func(w io.Writer) {
		printTable(w, rows)
		fmt.Fprintln(w, "\nEvery member uses the certificates and keys in the cluster directory.")
	})
}
