package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/localcluster"
)

func main() { os.Exit(runMain()) }

func runMain() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "jepsen:", err)
		return 1
	}
	return 0
}

// workspace locates the binary under test and the output directory of a command.
type workspace struct {
	outputDirectory, binary string
}

func newRootCommand() *cobra.Command {
	w := &workspace{}
	root := newRunCommand(w)
	root.SilenceUsage, root.SilenceErrors, root.CompletionOptions.DisableDefaultCmd = true, true, true
	flags := root.PersistentFlags()
	flags.StringVar(&w.outputDirectory, "out", filepath.Join("jepsen", "out"),
		"`directory` for reports, histories, logs and data")
	flags.StringVar(&w.binary, "binary", "", "the quorumgate `binary` to test (default: build this clone)")
	root.AddCommand(newSoakCommand(w), newFaultsCommand(), newCheckCommand(),
		newFailoverCommand(w), newSaturationCommand(w), newOverloadCommand(w), newRedisCommand(w))
	return root
}

// resolveBinary returns the path given by --binary, or else builds quorumgate with the build tags.
func (w *workspace) resolveBinary(cmd *cobra.Command, tags ...string) (string, error) {
	if w.binary != "" {
		return filepath.Abs(w.binary)
	}
	cmd.PrintErrln("building quorumgate")
	return localcluster.Build(cmd.Context(), filepath.Join(w.outputDirectory, "bin"), tags...)
}

// resolveFaultsBinary is like resolveBinary, and requires a build with the tag `faults`.
func (w *workspace) resolveFaultsBinary(cmd *cobra.Command) (string, error) {
	binary, err := w.resolveBinary(cmd, "faults")
	if err != nil {
		return "", err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return "", err
	}
	for _, setting := range info.Settings {
		if setting.Key == "-tags" && slices.Contains(strings.Split(setting.Value, ","), "faults") {
			return binary, nil
		}
	}
	return "", fmt.Errorf("%s was built without -tags faults, so most faults would have no effect", binary)
}

// createRunDirectory creates the empty subdirectory name of the output directory. It replaces an existing one only if
// a marker file shows that an earlier run created it.
func (w *workspace) createRunDirectory(name string) (string, error) {
	const marker = ".jepsen"
	dir := filepath.Join(w.outputDirectory, name)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		if _, err := os.Stat(filepath.Join(dir, marker)); err != nil {
			return "", fmt.Errorf("%s contains files that are not from an earlier run; choose another --out", dir)
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filepath.Join(dir, marker), nil, 0o644)
}
