package provision

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/lib/textfile"
	"github.com/quorumgate/quorumgate/internal/pki"
)

// InitOptions describes a new cluster.
type InitOptions struct {
	Dir string
	// ID is the cluster ID, which is generated if empty. Set it only to open existing data that has this ID.
	ID    string
	Nodes []NodeSpec
	// PolicyPublicKeys are trusted to sign policies. If there are none, a signing key is generated.
	PolicyPublicKeys []ed25519.PublicKey
	// BackupPath, if set, is the path of the backup from which the cluster starts.
	BackupPath string
}

// InitClusterDirectory creates a cluster directory with the operator's keys and tokens, and a self-contained
// directory for each node to copy to its host.
func InitClusterDirectory(options InitOptions) error {
	if _, err := os.Stat(filepath.Join(options.Dir, clusterFile)); err == nil {
		return fmt.Errorf("%s already contains a cluster, which is never overwritten; choose another directory",
			options.Dir)
	}
	if len(options.Nodes) == 0 || len(options.Nodes) > config.MaxInitialMembers {
		return fmt.Errorf("a new cluster needs 1 to %d nodes, usually 3; %d were given",
			config.MaxInitialMembers, len(options.Nodes))
	}
	cluster := &ClusterDirectory{Dir: options.Dir, ID: cmp.Or(options.ID, "qg-"+strings.ToLower(rand.Text()))}
	nodes := make([]*config.Node, len(options.Nodes))
	for i, spec := range options.Nodes {
		var err error
		if nodes[i], err = cluster.registerNode(spec, true); err != nil {
			return err
		}
	}
	ca, err := pki.NewCA(cluster.ID, time.Now())
	if err != nil {
		return err
	}
	keys, err := generateKeys(ca, options.PolicyPublicKeys)
	if err != nil {
		return err
	}
	entries, shared := buildKeyFiles(keys)
	for _, role := range []string{config.RoleAdmin, config.RoleGateway} {
		token, file := generateToken(role, role)
		cluster.Tokens, entries = append(cluster.Tokens, token), append(entries, file)
	}
	for _, node := range nodes {
		var backupFiles []fileEntry
		// The initial member whose name sorts first loads the backup and bootstraps the cluster.
		if options.BackupPath != "" && node.Name == slices.Min(cluster.listActiveNodeNames()) {
			data, err := os.ReadFile(options.BackupPath)
			if err != nil {
				return err
			}
			node.RestoreFile, backupFiles = restoreFile, []fileEntry{{restoreFile, secretMode, data}}
		}
		files, err := cluster.buildNodeFiles(node, ca, slices.Concat(shared, backupFiles))
		if err != nil {
			return err
		}
		entries = append(entries, fileEntry{path: node.Name, mode: directoryMode})
		for _, file := range files {
			entries = append(entries, fileEntry{filepath.Join(node.Name, file.path), file.mode, file.data})
		}
	}
	clusterYAML, err := textfile.FormatYAML(cluster)
	if err != nil {
		return err
	}
	// cluster.yaml is written last, so its presence means that the directory is complete.
	return writeDirectory(options.Dir, append(entries, fileEntry{clusterFile, publicMode, clusterYAML}))
}

// buildNodeFiles completes the settings of a registered node and returns the files of its directory.
func (c *ClusterDirectory) buildNodeFiles(node *config.Node, ca *pki.KeyPair, shared []fileEntry) ([]fileEntry, error) {
	node.ClusterID, node.DataDir, node.Tokens = c.ID, "data", c.Tokens
	for _, other := range c.Nodes {
		seed := config.Seed{Name: other.Name, Peer: other.Peer, Gossip: other.Gossip}
		if other.InitialMember {
			node.InitialMembers = append(node.InitialMembers, seed)
		} else if other.Name != node.Name && other.State != StateRemoved {
			node.Contacts = append(node.Contacts, seed)
		}
	}
	if err := node.ValidateSeeds(); err != nil {
		return nil, err
	}
	text, err := textfile.FormatYAML(node)
	if err != nil {
		return nil, err
	}
	entry := c.Nodes[slices.IndexFunc(c.Nodes, func(other NodeEntry) bool { return other.Name == node.Name })]
	identity, err := entry.issueCertificateFiles(ca)
	if err != nil {
		return nil, err
	}
	const header = "# Run with `quorumgate serve --config config.yaml`. " +
		"Relative paths are resolved against this file's directory.\n"
	settingsFile := fileEntry{nodeConfigFile, publicMode, append([]byte(header), text...)}
	return slices.Concat([]fileEntry{settingsFile}, identity, shared), nil
}
