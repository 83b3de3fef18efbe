package provision

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/quorumgate/quorumgate/internal/pki"
)

// A rotation has three steps, so that no node is presented with a key that it does not yet trust. Its progress is
// derived from the files in the cluster directory alone: between StepBegin and StepSwitch, the new key is in a
// staging file. Every step is idempotent.

// RotationStep is one step of a rotation.
type RotationStep string

// The steps, in order.
const (
	// StepBegin generates a new key, which nodes accept but do not use yet.
	StepBegin RotationStep = "begin"
	// StepSwitch makes nodes use the new key while they still accept the old one.
	StepSwitch RotationStep = "switch"
	// StepFinish removes the old key.
	StepFinish RotationStep = "finish"
)

// stagedSuffix is appended to the file name of a key or token that has been generated but is not in use yet.
const stagedSuffix = ".next"

// validateStepOrder rejects a step that is out of order. isStaged is whether a staged key exists, and keyCount is
// the number of keys that the nodes accept.
func validateStepOrder(step RotationStep, isStaged bool, keyCount int) error {
	switch {
	case step == StepBegin && !isStaged && keyCount > 1:
		return fmt.Errorf("the previous rotation is not finished; run the step %q first", StepFinish)
	case step == StepSwitch && keyCount == 1:
		return fmt.Errorf("no rotation has begun; run the step %q first", StepBegin)
	case step == StepFinish && isStaged:
		return fmt.Errorf("the new key is not in use yet; run the step %q first", StepSwitch)
	}
	return nil
}

// RotateCA runs one step of a CA rotation. StepSwitch also reissues every node certificate.
func (c *ClusterDirectory) RotateCA(step RotationStep) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		stagedPath := c.resolvePath(caKeyFile + stagedSuffix)
		current, trusted, err := c.readCA()
		if err != nil {
			return err
		}
		isStaged := fileExists(stagedPath)
		if err := validateStepOrder(step, isStaged, len(trusted)); err != nil {
			return err
		}
		switch {
		case step == StepBegin && len(trusted) == 1:
			newCA, err := pki.NewCA(c.ID, time.Now())
			if err != nil {
				return err
			}
			if err := renameio.WriteFile(stagedPath, newCA.KeyPEM, secretMode); err != nil {
				return err
			}
			trusted = append(trusted, newCA.Certificate)
		case step == StepSwitch:
			if isStaged {
				if err := os.Rename(stagedPath, c.resolvePath(caKeyFile)); err != nil {
					return err
				}
			}
			return next.reissueCertificates(next.listActiveNodeNames(), nil)
		case step == StepFinish:
			trusted = append(trusted[:0], current.Certificate)
		}
		return next.replaceSharedFile(fileEntry{caFile, publicMode, pki.EncodeCertificates(trusted...)})
	})
}

// RotateGossipKey runs one step of a gossip key rotation.
func (c *ClusterDirectory) RotateGossipKey(step RotationStep) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		stagedPath := c.resolvePath(gossipKeyFile + stagedSuffix)
		keys, err := pki.ReadGossipKeys(c.resolvePath(gossipKeyFile))
		if err != nil {
			return err
		}
		isStaged := fileExists(stagedPath)
		if err := validateStepOrder(step, isStaged, len(keys)); err != nil {
			return err
		}
		switch {
		case step == StepBegin && len(keys) == 1:
			keys = append(keys, pki.NewGossipKey())
			if err := renameio.WriteFile(stagedPath, pki.EncodeGossipKeys(keys[1]), secretMode); err != nil {
				return err
			}
		case step == StepSwitch && isStaged:
			stagedKeys, err := pki.ReadGossipKeys(stagedPath)
			if err != nil {
				return err
			}
			keys = slices.Concat(stagedKeys[:1],
				slices.DeleteFunc(keys, func(key []byte) bool { return bytes.Equal(key, stagedKeys[0]) }))
		case step == StepFinish:
			keys = keys[:1]
		}
		keyFile := fileEntry{gossipKeyFile, secretMode, pki.EncodeGossipKeys(keys...)}
		if err := next.replaceSharedFile(keyFile); err != nil || step != StepSwitch {
			return err
		}
		return os.RemoveAll(stagedPath)
	})
}

// RenewCertificates issues a new key and certificate to the named nodes, or to all nodes if names is empty.
// extraHosts are added to these certificates and to those of later renewals.
func (c *ClusterDirectory) RenewCertificates(names, extraHosts []string) error {
	return c.updateLocked(func(next *ClusterDirectory) error {
		for _, name := range names {
			if !slices.Contains(next.listActiveNodeNames(), name) {
				return fmt.Errorf("%s lists no node named %q", c.resolvePath(clusterFile), name)
			}
		}
		if err := validateAPIHosts(extraHosts); err != nil {
			return err
		}
		if len(names) == 0 {
			names = next.listActiveNodeNames()
		}
		return next.reissueCertificates(names, extraHosts)
	})
}

func (c *ClusterDirectory) reissueCertificates(names, extraHosts []string) error {
	ca, _, err := c.readCA()
	if err != nil {
		return err
	}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if !slices.Contains(names, node.Name) {
			continue
		}
		node.APIHosts = slices.Compact(slices.Sorted(slices.Values(append(node.APIHosts, extraHosts...))))
		files, err := node.issueCertificateFiles(ca)
		if err != nil {
			return err
		}
		if err := replaceFiles(c.resolvePath(node.Name), files...); err != nil {
			return err
		}
	}
	return nil
}

// listActiveNodeNames returns the names of all nodes except removed ones, which must not receive new keys.
func (c *ClusterDirectory) listActiveNodeNames() (names []string) {
	for _, node := range c.Nodes {
		if node.State != StateRemoved {
			names = append(names, node.Name)
		}
	}
	return names
}

// replaceSharedFile replaces file in the cluster directory and then in the directory of every active node.
func (c *ClusterDirectory) replaceSharedFile(file fileEntry) error {
	for _, dir := range append([]string{"."}, c.listActiveNodeNames()...) {
		if err := replaceFiles(c.resolvePath(dir), file); err != nil {
			return err
		}
	}
	return nil
}

// replaceFiles atomically replaces each of files in dir. It creates dir, which is missing if the operator moved it
// to the node's host instead of copying it.
func replaceFiles(dir string, files ...fileEntry) error {
	if err := os.MkdirAll(dir, directoryMode.Perm()); err != nil {
		return err
	}
	for _, file := range files {
		if err := renameio.WriteFile(filepath.Join(dir, file.path), file.data, file.mode); err != nil {
			return err
		}
	}
	return nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
