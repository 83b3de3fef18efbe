package provision

import (
	"fmt"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
)

// AddNode generates the node directory for spec. The node becomes a voter only after it has been added to the
// running cluster.
func (c *ClusterDirectory) AddNode(spec NodeSpec) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		node, err := next.registerNode(spec, false)
		if err != nil {
			return err
		}
		ca, _, err := c.readCA()
		if err != nil {
			return err
		}
		shared, err := c.readSharedKeys()
		if err != nil {
			return err
		}
		files, err := next.buildNodeFiles(node, ca, shared)
		if err != nil {
			return err
		}
		return writeDirectory(c.resolvePath(spec.Name), files)
	})
}

// SetMembershipState records that the named node has joined or left the cluster. It ignores a name that is not
// listed.
func (c *ClusterDirectory) SetMembershipState(name string, state MembershipState) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		for i := range next.Nodes {
			if node := &next.Nodes[i]; node.Name == name {
				node.State = state
			}
		}
		if len(next.URLs()) == 0 {
			return fmt.Errorf("%s would list no member; use the cluster directory that issued the newer nodes",
				c.resolvePath(clusterFile))
		}
		return nil
	})
}

// updateLocked rereads cluster.yaml under a file lock, applies change and writes the result, so that concurrent
// commands do not lose updates. On success it also updates c.
func (c *ClusterDirectory) updateLocked(change func(next *ClusterDirectory) error) error {
	lock := flock.New(c.resolvePath(lockFile))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	next, err := OpenClusterDirectory(c.Dir)
	if err != nil {
		return err
	}
	if err := change(next); err != nil {
		return err
	}
	text, err := textfile.FormatYAML(next)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(c.resolvePath(clusterFile), text, publicMode); err != nil {
		return err
	}
	*c = *next
	return nil
}
