package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/tuning"
	"github.com/quorumgate/quorumgate/internal/lib/csvimport"
)

const (
	maxNameRows = 2_000_000
	// digestPrefixLength is the number of hexadecimal digits of a digest that a table shows.
	digestPrefixLength = 12
)

func newPolicySimulateCommand(app *app) *cobra.Command {
	var source recordSource
	var namePaths []string
	var warmUp time.Duration
	var top uint
	cmd := &cobra.Command{
		Use:   "simulate FILE",
		Short: "Replay the evidence under a policy and report which verdicts would change",
		Long: `Replay the evidence under a policy and report which verdicts would change.

The report lists the callers that would be newly denied and newly admitted. Entitlements,
settlements and restrictions are replayed as they were recorded. The cluster is not changed.

Records before --since are also replayed, so that the simulation starts with the correct
balances, but they are not counted.`,
		Example: `  quorumgate policy simulate new.yaml --since 24h --names customers.csv`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var fromMs int64
			if cmd.Flags().Changed("warm-up") {
				if warmUp < 0 || source.timeRange.SinceMs == 0 || len(source.exports) > 0 {
					return errors.New("--warm-up requires --since, cannot be negative, " +
						"and cannot be combined with --export")
				}
				fromMs = max(0, source.timeRange.SinceMs-warmUp.Milliseconds())
			}
			file, err := readPolicyFile(cmd, args[0])
			if err != nil {
				return err
			}
			names, err := readNames(namePaths)
			if err != nil {
				return err
			}
			simulator, err := tuning.NewSimulator(file.text, source.period())
			if err != nil {
				return err
			}
			notes, err := source.readRecords(app, cmd, fromMs, simulator.AddRecord)
			if err != nil {
				return err
			}
			outcome, err := simulator.Finish()
			if err != nil {
				return err
			}
			outcome.Notes = append(notes, outcome.Notes...)
			resolver := outcome.NewNameResolver()
			if resolver.AddCandidates(names...); len(source.exports) == 0 && len(resolver) > 0 {
				if err := app.resolveNamesFromCluster(cmd.Context(), resolver); err != nil {
					outcome.Notes.Add("Fetching names from the cluster failed: %v.", err)
				}
			}
			if len(resolver) > 0 {
				outcome.Notes.Add("Some callers are known only by their SHA-256 digests. " +
					"--names takes a CSV file of tenants and principals.")
			}
			return printData(app, cmd, outcome, func(w io.Writer) { printSimulation(w, outcome, top) })
		},
	}
	source.addFlags(cmd)
	cmd.Flags().StringArrayVar(&namePaths, "names", nil,
		"CSV `file` with the columns tenant_id and principal_id, for naming callers (repeatable)")
	cmd.Flags().DurationVar(&warmUp, "warm-up", 0,
		"replay only this much time before --since (default: all retained records)")
	cmd.Flags().UintVar(&top, "top", 20, "number of callers in each table; --json prints all")
	app.addJSONFlag(cmd)
	return cmd
}

func readNames(paths []string) (names []string, err error) {
	format := csvimport.Format{MaxRows: maxNameRows, IgnoreUnknownColumns: true, Columns: []csvimport.Column{
		{
			Name:     "tenant_id",
			Aliases:  []string{"tenant"},
			Required: true,
		},
		{Name: "principal_id", Aliases: []string{"principal"}},
	}}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		rows, err := csvimport.Read(file, format)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, row := range rows {
			names = append(names, row.Cells...)
		}
	}
	return names, nil
}

// resolveNamesFromCluster passes the IDs in the cluster's entitlements and API keys to resolver, until every
// digest is resolved.
func (a *app) resolveNamesFromCluster(ctx context.Context, resolver tuning.NameResolver) error {
	admin, err := a.newAdminClient()
	if err != nil {
		return err
	}
	defer admin.Close()
	for entitlement, err := range admin.Entitlements(ctx, "") {
		if resolver.AddCandidates(entitlement.TenantID, entitlement.PrincipalID); err != nil || len(resolver) == 0 {
			return err
		}
	}
	for key, err := range admin.Keys(ctx, "") {
		if resolver.AddCandidates(key.TenantID, key.PrincipalID); err != nil || len(resolver) == 0 {
			return err
		}
	}
	return nil
}

func printSimulation(w io.Writer, s *tuning.Simulation, top uint) {
	versions := fmt.Sprint("version ", s.RecordedVersions[0])
	if first, last := s.RecordedVersions[0], s.RecordedVersions[1]; first != last {
		versions = fmt.Sprintf("versions %d to %d", first, last)
	}
	fmt.Fprintf(w, "%d decisions from %s to %s, decided under %s.\n",
		s.Decisions, audit.FormatTime(s.FromMs), audit.FormatTime(s.ToMs), versions)
	fmt.Fprintf(w, "Denied: %d then, %d under this policy. Newly denied: %d. Newly admitted: %d.\n",
		s.DeniedBefore, s.DeniedBefore+s.NewlyDenied-s.NewlyAdmitted, s.NewlyDenied, s.NewlyAdmitted)
	printCallers(w, s.Callers, top, "NEWLY DENIED", true, func(c *tuning.Caller) uint64 { return c.NewlyDenied })
	printCallers(w, s.Callers, top, "NEWLY ADMITTED", false, func(c *tuning.Caller) uint64 { return c.NewlyAdmitted })
	if len(s.DeniedBy)+len(s.WouldDeny)+len(s.NotReplayed)+len(s.Notes) > 0 {
		fmt.Fprintln(w)
	}
	for _, name := range slices.Sorted(maps.Keys(s.DeniedBy)) {
		fmt.Fprintf(w, "Newly denied by %s: %d\n", name, s.DeniedBy[name])
	}
	for _, name := range slices.Sorted(maps.Keys(s.WouldDeny)) {
		fmt.Fprintf(w, "Observed, %s would deny: %d\n", name, s.WouldDeny[name])
	}
	for _, name := range slices.Sorted(maps.Keys(s.NotReplayed)) {
		fmt.Fprintf(w, "NOT REPLAYED: rule %q: %s.\n", name, s.NotReplayed[name])
	}
	printNotes(w, s.Notes)
}

func printCallers(
	w io.Writer, all []*tuning.Caller, top uint, header string, withCause bool, count func(*tuning.Caller) uint64,
) {
	callers := slices.DeleteFunc(slices.Clone(all), func(c *tuning.Caller) bool { return count(c) == 0 })
	if len(callers) == 0 {
		return
	}
	slices.SortStableFunc(callers, func(a, b *tuning.Caller) int { return cmp.Compare(count(b), count(a)) })
	shown := callers[:min(top, uint(len(callers)))]
	rows := [][]string{{"TENANT", "PRINCIPAL", "TIER", "DECISIONS", "DENIED THEN", header}}
	if withCause {
		rows[0] = append(rows[0], "FIRST BY")
	}
	for _, c := range shown {
		row := []string{
			formatIdentity(c.TenantID, c.TenantSHA256), formatIdentity(c.PrincipalID, c.PrincipalSHA256), c.Tier,
			fmt.Sprint(c.Decisions), fmt.Sprint(c.DeniedBefore), fmt.Sprint(count(c)), c.Cause,
		}
		rows = append(rows, row[:len(rows[0])])
	}
	fmt.Fprintln(w)
	if printTable(w, rows); len(callers) > len(shown) {
		fmt.Fprintf(w, "and %d more\n", len(callers)-len(shown))
	}
}

func formatIdentity(name, digest string) string {
	if digest == "" {
		return "(anonymous)"
	}
	return cmp.Or(name, "sha256:"+digest[:digestPrefixLength])
}
