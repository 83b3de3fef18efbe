package localcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

const mainPackage = "github.com/quorumgate/quorumgate/cmd/quorumgate"

// Build compiles the quorumgate program into dir and returns its path. The working directory must be inside the
// repository. The race detector is enabled if the calling program has it. Concurrent builds into the same dir are
// serialized by a file lock.
func Build(ctx context.Context, dir string, tags ...string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	args := []string{"build", "-buildvcs=false", "-tags=" + strings.Join(tags, ",")}
	variant := append([]string{"quorumgate"}, tags...)
	if info, ok := debug.ReadBuildInfo(); ok &&
		slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, variant = append(args, "-race"), append(variant, "race")
	}
	binary := filepath.Join(dir, strings.Join(variant, "-"))
	lock := flock.New(binary + ".lock")
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return "", err
	}
	defer lock.Close()
	if output, err := exec.CommandContext(ctx, "go", append(args, "-o", binary, mainPackage)...).
		CombinedOutput(); err != nil {
		return "", fmt.Errorf("building quorumgate: %w\n%s", err, output)
	}
	return binary, nil
}
