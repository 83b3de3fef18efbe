package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/localcluster"
)

// gcPercent prevents constant garbage collection in the Redis front and both Go clients, whose live heaps
// are far smaller here than in a real service.
const gcPercent = 800

func main() {
	debug.SetGCPercent(gcPercent)
	serveFrontIfRequested()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var p options
	var asJSON, asMarkdown bool
	cmd := &cobra.Command{
		Use:           "compare [SUITE|CASE]...",
		Short:         "Measure quorumgate against Redis, and its paths against each other",
		Long:          "Measure quorumgate against Redis, and its paths against each other.\n\n" + describeSuites(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, names []string) error {
			report, err := runComparison(cmd.Context(), p, names, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if asJSON {
				err = json.MarshalWrite(cmd.OutOrStdout(), report, jsontext.WithIndent("  "))
				fmt.Fprintln(cmd.OutOrStdout())
			} else {
				report.print(cmd.OutOrStdout(), asMarkdown)
			}
			if len(report.Failures) > 0 {
				err = errors.Join(err, fmt.Errorf("%d of the measurements failed", len(report.Failures)))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&p.rounds, "rounds", 4, "the number of trials of each variant")
	flags.DurationVar(
		&p.window,
		"window",
		time.Second,
		"the idempotency window; a trial lasts 3.3 windows in the headline suite and 1 elsewhere",
	)
	flags.DurationVar(&p.p99Duration, "p99-duration", 5*time.Minute, "the duration of each variant's fixed-rate trial")
	flags.IntVar(
		&p.size,
		"size",
		5_000_000,
		"the principals of the largest state, from which the sizes in memory, scale and commands follow",
	)
	flags.StringVar(
		&p.snapshotBytes,
		"snapshot-bytes",
		"8MiB",
		"the nodes' snapshot_bytes in headline and paths: below the default, so that short trials include snapshots",
	)
	flags.BoolVar(&p.noRedis, "no-redis", false, "measure only quorumgate")
	flags.StringVar(
		&p.dir,
		"dir",
		os.TempDir(),
		"the parent of the servers' temporary data directories; it should be on a real disk",
	)
	flags.StringVar(&p.binary, "binary", "", "the quorumgate program (default one built from this clone)")
	flags.StringArrayVar(&p.serveFlags, "serve-flag", nil, "a further flag for quorumgate's nodes")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with every trial")
	flags.BoolVar(&asMarkdown, "markdown", false, "print the tables as Markdown")
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

// runComparison returns an error only if it cannot start. A case's failure is in the report.
func runComparison(ctx context.Context, p options, names []string, progress io.Writer) (*report, error) {
	chosen, err := chooseCases(names)
	if err = errors.Join(err, p.validate()); err != nil {
		return nil, err
	}
	if p.dir, err = filepath.Abs(p.dir); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp(p.dir, "quorumgate-compare-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(p.dir)
	if p.binary == "" {
		fmt.Fprintln(progress, "Building quorumgate")
		if p.binary, err = localcluster.Build(ctx, p.dir); err != nil {
			return nil, err
		}
	} else if p.binary, err = resolveProgram(p.binary); err != nil {
		return nil, err
	}
	report := &report{Settings: p.describeSettings()}
	if report.Machine, err = describeMachine(ctx, &p); err != nil {
		return nil, err
	}
	for i, c := range chosen {
		fmt.Fprintf(progress, "[%d/%d] %s\n", i+1, len(chosen), c.name)
		start := time.Now()
		r := &runner{options: &p, suite: c.suite, name: c.name, report: report, progress: progress}
		r.runCase(ctx, c.measure)
		fmt.Fprintf(progress, "  took %.0f s\n", time.Since(start).Seconds())
		if ctx.Err() != nil {
			break
		}
	}
	return report, nil
}

func resolveProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
