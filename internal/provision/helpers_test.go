package provision

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/pki"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("error is %v, expected it to contain %q", err, expected)
	}
}

func parseSpecs(t testing.TB, nodes string) (parsed []NodeSpec) {
	t.Helper()
	for text := range strings.FieldsSeq(nodes) {
		spec, err := ParseNodeSpec(text)
		requireNoError(t, err)
		parsed = append(parsed, spec)
	}
	return parsed
}

func newClusterDirectory(t testing.TB) *ClusterDirectory {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "cluster")
	requireNoError(t, InitClusterDirectory(InitOptions{Dir: dir, Nodes: parseSpecs(t, threeHosts)}))
	cluster, err := OpenClusterDirectory(dir)
	requireNoError(t, err)
	return cluster
}

func loadNode(t *testing.T, cluster *ClusterDirectory, name string) (*config.Node, *pki.Secrets) {
	t.Helper()
	node, err := config.LoadFile(cluster.NodeConfigPath(name))
	requireNoError(t, err)
	secrets, err := node.LoadSecrets()
	requireNoError(t, err)
	return node, secrets
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	requireNoError(t, err)
	return string(text)
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	requireNoError(t, os.WriteFile(path, []byte(text), secretMode))
}

// readTree returns the contents of every file under dir by path, except the lock file.
func readTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	requireNoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && path != "." && path != lockFile {
			files[path] = ""
			if !d.IsDir() {
				files[path] = readFile(t, filepath.Join(dir, path))
			}
		}
		return err
	}))
	return files
}
