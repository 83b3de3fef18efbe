package provision

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/quorumgate/quorumgate/internal/config"
)

// File names in the cluster directory and in a node directory.
const (
	clusterFile      = "cluster.yaml"
	lockFile         = ".lock"
	caFile           = config.DefaultCAFile
	caKeyFile        = "ca.key"
	gossipKeyFile    = config.DefaultGossipKeyFile
	policyKeyFile    = "policy.key"
	policyPubkeyFile = config.DefaultPolicyPubkeyFile
	ledgerKeyFile    = config.DefaultLedgerKeyFile
	ledgerPubkeyFile = "ledger.pub"
	tokenSuffix      = ".token"
	nodeConfigFile   = "config.yaml"
	nodeCertFile     = config.DefaultCertFile
	restoreFile      = "restore.backup"
	nodeKeyFile      = config.DefaultKeyFile
)

const (
	publicMode    fs.FileMode = 0o644
	secretMode    fs.FileMode = 0o600
	directoryMode             = fs.ModeDir | 0o700
)

// fileEntry is a file or directory to create. Its path is relative to the target directory.
type fileEntry struct {
	path string
	mode fs.FileMode
	data []byte
}

// writeDirectory creates all of entries in dir, or none of them. If dir does not exist, it is built under a
// temporary name and renamed. An existing dir may be a mount point, so it is filled directly.
func writeDirectory(dir string, entries []fileEntry) error {
	dir = filepath.Clean(dir)
	if _, err := os.Lstat(dir); err == nil {
		return createFiles(dir, entries)
	}
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(parent, "."+filepath.Base(dir)+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := createFiles(staging, entries); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}

// createFiles creates entries in dir and fails if any of them exists. On failure it removes those it has created.
func createFiles(dir string, entries []fileEntry) error {
	for i, e := range entries {
		path := filepath.Join(dir, e.path)
		err := e.create(path)
		if err == nil {
			continue
		}
		for _, created := range slices.Backward(entries[:i]) {
			os.Remove(filepath.Join(dir, created.path))
		}
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s already exists and is never overwritten", path)
		}
		return err
	}
	return nil
}

func (e fileEntry) create(path string) error {
	if e.mode.IsDir() {
		return os.Mkdir(path, e.mode.Perm())
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.mode)
	if err != nil {
		return err
	}
	_, err = file.Write(e.data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		os.Remove(path)
	}
	return err
}
