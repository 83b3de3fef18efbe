package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster"
)

// binaryDirectory is relative to the root of the clone.
const binaryDirectory = ".ci/bin"

// builds maps a list of tags to a func() (string, error) that builds once.
var builds sync.Map

// BuildBinary returns the path of the quorumgate program, built with the tags. For
// a build without tags, QUORUMGATE_TEST_BINARY may name one to use instead.
func BuildBinary(t testing.TB, tags ...string) string {
	t.Helper()
	if path := os.Getenv("QUORUMGATE_TEST_BINARY"); path != "" && len(tags) == 0 {
		return path
	}
	once, _ := builds.LoadOrStore(strings.Join(tags, ","),
		sync.OnceValues(func() (string, error) { return buildProgram(tags) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// BuildPreviousReleaseBinary returns the path of the previous release's program, built with the tags. It skips the test
// if the clone lacks that release's commit.
func BuildPreviousReleaseBinary(t testing.TB, tags ...string) string {
	t.Helper()
	moduleFile, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatalf("locating go.mod: %v", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(moduleFile)))
	path, err := localcluster.BuildPreviousRelease(t.Context(), filepath.Join(root, binaryDirectory), tags...)
	if errors.Is(err, localcluster.ErrNoReleaseCommit) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

// buildProgram builds the program into binaryDirectory, so that all test packages share one binary.
func buildProgram(tags []string) (string, error) {
	const module = "github.com/quorumgate/quorumgate"
	// The program's own package is listed last.
	output, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-tags="+strings.Join(tags, ","),
		"-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", module+"/cmd/quorumgate").Output()
	if err != nil {
		return "", fmt.Errorf("listing the program's packages: %w", err)
	}
	var root string
	for dir := range strings.Lines(string(output)) {
		// `go test` caches a result until a file that the test itself read changes. Reading each source directory
		// here invalidates the cache when the program's source changes.
		dir = strings.TrimSpace(dir)
		if _, err := os.ReadDir(dir); err != nil {
			return "", err
		}
		root = filepath.Join(dir, "..", "..")
	}
	return localcluster.Build(context.Background(), filepath.Join(root, binaryDirectory), tags...)
}
