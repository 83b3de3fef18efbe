package localcluster

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// PreviousReleaseCommit is the last release at the level below this build's.
const PreviousReleaseCommit = "c0e7bf40a0df9495c438aca9a3244953281b3019"

// ErrNoReleaseCommit means that the sources are a shallow clone, or no clone at all.
var ErrNoReleaseCommit = errors.New("the git history does not contain the previous release, commit " +
	PreviousReleaseCommit + "; use a full clone, or run `git fetch --unshallow`")

// BuildPreviousRelease compiles PreviousReleaseCommit from the clone's history into outputDirectory, unless the
// program is there already, and returns its path. It does not touch the clone's index or work tree.
func BuildPreviousRelease(ctx context.Context, outputDirectory string, tags ...string) (string, error) {
	outputDirectory, err := filepath.Abs(outputDirectory)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(outputDirectory, 0o755); err != nil {
		return "", err
	}
	name := strings.Join(append([]string{"quorumgate", PreviousReleaseCommit[:7]}, tags...), "-")
	binary := filepath.Join(outputDirectory, name)
	lock := flock.New(binary + ".lock")
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}

	sourceDirectory, err := os.MkdirTemp("", name+"-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(sourceDirectory)
	if err := extractPreviousRelease(ctx, sourceDirectory); err != nil {
		return "", err
	}
	// The rename keeps an interrupted build out of the cache.
	partialBinary := binary + ".partial"
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags="+strings.Join(tags, ","),
		"-o", partialBinary, mainPackage)
	build.Dir = sourceDirectory
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building commit %s: %w\n%s", PreviousReleaseCommit, err, output)
	}
	return binary, os.Rename(partialBinary, binary)
}

func extractPreviousRelease(ctx context.Context, sourceDirectory string) error {
	// This prints the root of the clone, and then verifies the commit.
	output, err := exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel",
		"--verify", PreviousReleaseCommit+"^{commit}").Output()
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return ErrNoReleaseCommit
	}
	root, _, _ := strings.Cut(string(output), "\n")
	archive, err := exec.CommandContext(ctx, "git", "-C", root, "archive", "--format=zip", PreviousReleaseCommit).
		Output()
	if err != nil {
		return fmt.Errorf("git archive %s: %w", PreviousReleaseCommit, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(sourceDirectory, files)
}
