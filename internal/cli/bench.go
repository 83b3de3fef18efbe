package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// benchTenant is the default tenant, so that a benchmark consumes no customer's quota.
const benchTenant = "quorumgate-bench"

type benchFlags struct {
	requests loadgen.ConsumeOptions
	run      loadgen.Options
	target   string
	warmup   time.Duration
}

func newBenchCommand(app *app) *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a cluster's throughput and latency",
		Long: `Measure a cluster's throughput and latency.

The command sends real requests, each with a new request ID, and counts the PASS, FAIL and ERROR
responses. It never retries. It charges the tenant "quorumgate-bench" by default, so it consumes
no customer's quota, but it shares the nodes and the request table with real traffic. To measure
admissions instead of denials, first assign that tenant to a tier with large limits by running
"quorumgate entitle".

By default, each connection sends its next request as soon as it receives a response. With
--rate, requests follow a fixed schedule and latency is measured from the scheduled time, so a
stall counts against every request that it delayed. That latency includes up to about 1 ms of
the load generator's own timer delay. With --batch, latency is that of the whole batch.

The target node is chosen once, at the start. With "--to all", a connection that fails moves to
the next node.

The result shows decisions per second, latency percentiles and the longest interval without a
verdict. It is also printed if you stop the run with Ctrl-C. The --json flag adds the same
figures for each second.`,
		Example: `  quorumgate bench --connections 256 --duration 30s
  quorumgate bench --batch 100 --connections 16
  quorumgate bench --rate 5000 --to all --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runBench(app, cmd, &f) },
	}
	flags := cmd.Flags()
	flags.IntVarP(&f.run.Workers, "connections", "c", 64, "number of connections, each with one request in flight")
	flags.DurationVarP(&f.run.Duration, "duration", "d", 10*time.Second,
		"length of the measurement; 0 runs until interrupted")
	flags.DurationVar(&f.warmup, "warmup", 0, "length of an unmeasured run with the same load before the measurement")
	flags.Float64Var(&f.run.Rate, "rate", 0, "HTTP requests per second over all connections (default: unlimited)")
	flags.StringVar(&f.target, "to", api.RoleLeader, "target node: leader, follower, all, or a node name")
	flags.IntVar(&f.requests.Batch, "batch", 0, "number of decisions per request, sent to "+api.PathConsumeBatch)
	flags.IntVar(&f.requests.Principals, "principals", 10_000,
		"number of principals over which the requests are distributed")
	flags.StringVar(&f.requests.Tenant, "tenant", benchTenant, "tenant to charge")
	flags.Int64Var(&f.requests.CostUnits, "cost", 1, "cost of each request in `units`")
	app.addJSONFlag(cmd)
	return cmd
}

func runBench(app *app, cmd *cobra.Command, f *benchFlags) error {
	ctx, progress := cmd.Context(), cmd.ErrOrStderr()
	if f.requests.CostUnits < 1 {
		return fmt.Errorf("--cost is %d; it must be at least 1", f.requests.CostUnits)
	}
	settings, err := app.loadClientConfig(readDecisionToken)
	if err != nil {
		return err
	}
	f.requests.Token = settings.Token
	template, err := loadgen.NewConsumeTemplate(f.requests)
	if err != nil {
		return err
	}
	urls, err := resolveTargetURLs(ctx, app, settings, f.target)
	if err != nil {
		return err
	}
	f.run.Target = &loadgen.HTTPTarget{URLs: urls, RootCAs: settings.RootCAs, Template: template}
	if f.warmup != 0 {
		warmup := f.run
		warmup.Duration = f.warmup
		fmt.Fprintf(progress, "Warming up for %s\n", f.warmup)
		if _, err := loadgen.Run(ctx, warmup); err != nil {
			return err
		}
	}
	f.run.OnInterval = func(step loadgen.Interval) {
		fmt.Fprintf(progress, "%4.0fs %9.0f decisions/s  p50 %7.2f ms  p99 %7.2f ms  %d errors\n",
			step.EndSeconds, step.DecisionsPerSecond, step.Latency.P50, step.Latency.P99, step.Error)
	}
	result, err := loadgen.Run(ctx, f.run)
	if err != nil {
		return err
	}
	if err := printData(app, cmd, result, func(w io.Writer) { printBench(w, result, urls) }); err != nil {
		return err
	}
	if result.VerdictCount() == 0 {
		return fmt.Errorf("no request was decided: %s", cmp.Or(result.FirstError, "none was sent"))
	}
	printBenchWarnings(progress, result, f.requests.Tenant)
	return nil
}

// resolveTargetURLs returns the URLs for target, the value of --to. It returns only configured URLs, never one
// that a node reported, because the requests carry a token.
func resolveTargetURLs(ctx context.Context, app *app, settings client.Config, target string) ([]string, error) {
	if target == "all" {
		return settings.Endpoints, nil
	}
	cluster, err := app.openClusterDirectory()
	if err != nil {
		return nil, err
	}
	names := []string{target}
	if target == api.RoleLeader || target == api.RoleFollower {
		if names, err = fetchNodeNamesByRole(ctx, settings, target); err != nil {
			return nil, err
		}
	}
	for _, node := range cluster.Nodes {
		if slices.Contains(names, node.Name) {
			return []string{node.URL}, nil
		}
	}
	return nil, fmt.Errorf("%s lists no node %q; --to takes leader, follower, all, or a node's name",
		cluster.Dir, names[0])
}

func fetchNodeNamesByRole(ctx context.Context, settings client.Config, role string) (names []string, err error) {
	gateway, err := client.New(settings)
	if err != nil {
		return nil, err
	}
	defer gateway.Close()
	status, err := gateway.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range status.Nodes {
		if node.Role == role {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the cluster has no " + role + ` now; "quorumgate status" shows why`)
	}
	return names, nil
}

func printBench(w io.Writer, result *loadgen.Result, urls []string) {
	latency := result.Latency
	printTable(w, [][]string{
		{"Sent", fmt.Sprintf("%d requests in %.1f s to %v", result.Calls, result.Seconds, urls)},
		{"Decisions", fmt.Sprintf("%.0f per second", result.DecisionsPerSecond)},
		{"Outcomes", fmt.Sprintf("%d PASS, %d FAIL, %d ERROR", result.Pass, result.Fail, result.Error)},
		{"Latency", fmt.Sprintf("p50 %.2f ms, p90 %.2f ms, p99 %.2f ms, p99.9 %.2f ms, max %.2f ms",
			latency.P50, latency.P90, latency.P99, latency.P999, latency.Max)},
		{"Longest gap", fmt.Sprintf("%.1f ms without a verdict", result.LongestGapMs)},
	})
}

// printBenchWarnings prints a note for each condition that makes result misleading.
func printBenchWarnings(w io.Writer, result *loadgen.Result, tenant string) {
	if result.Fail > result.Pass {
		fmt.Fprintf(
			w,
			"Note: %.0f%% of the verdicts were FAIL (429), so this measured denials. To measure admissions, "+
				"assign the tenant to a tier with larger limits: quorumgate entitle %s TIER\n",
			100*float64(result.Fail)/float64(result.VerdictCount()),
			tenant,
		)
	}
	if result.Error > 0 {
		fmt.Fprintf(w, "Note: %d decisions ended in an error. The first: %s\n", result.Error, result.FirstError)
	}
	if result.Unsent > result.Calls/100 {
		fmt.Fprintf(w, "Note: the rate was not reached: %d scheduled requests found no free connection.\n",
			result.Unsent)
	}
}
