package cli

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/tuning"
)

const maxHeadroomPercent = 100_000

var (
	moneyPattern = regexp.MustCompile(`^[0-9]{1,15}(\.[0-9]{1,15})?$`)
	methodTitles = map[string]string{
		tuning.MethodNormal:  "From normal behaviour plus headroom",
		tuning.MethodSpend:   "From the spend ceilings",
		tuning.MethodBackend: "From the backend's capacity",
	}
)

type suggestFlags struct {
	tuning.Goals
	window, spendPeriod time.Duration
	ceilings            map[string]string
	price, method       string
	includeDenied       bool
}

func newPolicySuggestCommand(app *app) *cobra.Command {
	var source recordSource
	var f suggestFlags
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Suggest a base limit for each tier from recorded traffic",
		Long: `Suggest a base limit for each tier from recorded traffic.

For each tier, the command finds every principal's busiest window and prints the p50, p90 and
p99 of those peaks. It then derives base limits by up to three methods: from normal usage plus
headroom, from a spend ceiling, and from the backend's capacity.

With --policy, it prints the last policy in the evidence with the limits of one method, which
you can simulate and then apply.`,
		Example: `  quorumgate policy suggest --since 168h
  quorumgate policy suggest --spend-ceiling free=0.50,pro=20 --price-per-million 3 --backend-capacity 5000000
  quorumgate policy suggest --policy normal > new.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.validateAndBuildGoals(); err != nil {
				return err
			}
			analyzer := tuning.NewPeakAnalyzer(source.period(), f.window.Milliseconds(), f.includeDenied)
			notes, err := source.readRecords(app, cmd, source.timeRange.SinceMs, analyzer.AddRecord)
			if err != nil {
				return err
			}
			suggestions, err := analyzer.SuggestLimits(f.Goals)
			if err != nil {
				return err
			}
			if suggestions.Notes = append(notes, suggestions.Notes...); f.method == "" {
				return printData(app, cmd, suggestions,
					func(w io.Writer) { printSuggestions(w, suggestions, f.window) })
			}
			index := slices.IndexFunc(suggestions.Candidates, func(candidate tuning.Suggestion) bool {
				return candidate.Method == f.method
			})
			chosen := suggestions.Candidates[index]
			if printNotes(cmd.ErrOrStderr(), suggestions.Notes); chosen.Problem != "" {
				return fmt.Errorf("the suggested limits result in an invalid policy: %s", chosen.Problem)
			}
			return printData(app, cmd, chosen, func(w io.Writer) { fmt.Fprint(w, chosen.Policy) })
		},
	}
	source.addFlags(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&f.window, "window", time.Minute, "length of the window in which a peak is measured")
	flags.BoolVar(&f.includeDenied, "include-denied", false, "also count denied requests")
	flags.Int64Var(&f.HeadroomPercent, "headroom", 50, "`percent` to add to p99")
	flags.StringToStringVar(&f.ceilings, "spend-ceiling", nil,
		"maximum spend of one principal per --spend-period, as `tier=amount` for every tier")
	flags.DurationVar(&f.spendPeriod, "spend-period", 24*time.Hour, "period to which --spend-ceiling applies")
	flags.StringVar(&f.price, "price-per-million", "", "`amount` that one million units cost you")
	flags.Int64Var(&f.BackendUnits, "backend-capacity", 0,
		"number of `units` that the backend can serve in one --window")
	flags.StringVar(&f.method, "policy", "",
		"print only the complete policy for one `method`: normal, spend or backend")
	cmd.MarkFlagsRequiredTogether("spend-ceiling", "price-per-million")
	app.addJSONFlag(cmd)
	return cmd
}

// validateAndBuildGoals validates the flags and parses the monetary ones into f.Goals.
func (f *suggestFlags) validateAndBuildGoals() (err error) {
	isPeriod := func(d time.Duration) bool {
		return d > 0 && d%time.Second == 0 && d.Milliseconds() <= bucket.MaxPeriodMs
	}
	switch {
	case !isPeriod(f.window) || !isPeriod(f.spendPeriod):
		return errors.New("--window and --spend-period must be whole seconds, from 1s to 366 days")
	case f.HeadroomPercent < 0 || f.HeadroomPercent > maxHeadroomPercent:
		return fmt.Errorf("--headroom is %d; it must be from 0 to %d", f.HeadroomPercent, maxHeadroomPercent)
	case f.BackendUnits < 0:
		return fmt.Errorf("--backend-capacity is %d; it cannot be negative", f.BackendUnits)
	case f.method != "" && methodTitles[f.method] == "":
		return fmt.Errorf("--policy is %q; it must be normal, spend or backend", f.method)
	case f.method == tuning.MethodBackend && f.BackendUnits == 0:
		return errors.New("--policy backend needs --backend-capacity")
	case f.method == tuning.MethodSpend && len(f.ceilings) == 0:
		return errors.New("--policy spend needs --spend-ceiling and --price-per-million")
	case len(f.ceilings) == 0:
		return nil
	}
	f.Ceilings, f.SpendPeriodMs = map[string]*big.Rat{}, f.spendPeriod.Milliseconds()
	for tier, text := range f.ceilings {
		if f.Ceilings[tier], err = parseMoney("--spend-ceiling", text); err != nil {
			return err
		}
	}
	f.PricePerMillion, err = parseMoney("--price-per-million", f.price)
	return err
}

func parseMoney(flag, text string) (*big.Rat, error) {
	if moneyPattern.MatchString(text) {
		if amount, _ := new(big.Rat).SetString(text); amount.Sign() > 0 {
			return amount, nil
		}
	}
	return nil, fmt.Errorf("%s has %q; it needs an amount above zero, such as 2.50, without a currency",
		flag, text)
}

func printSuggestions(w io.Writer, suggestions *tuning.Suggestions, window time.Duration) {
	fmt.Fprintf(w, "%d decisions from %s to %s. Each principal's busiest %v:\n\n",
		suggestions.Decisions, audit.FormatTime(suggestions.FromMs), audit.FormatTime(suggestions.ToMs), window)
	rows := [][]string{{"TIER", "PRINCIPALS", "AT ONCE", "COUNTING", "P50", "P90", "P99", "MAX"}}
	formatPercentiles := func(counting string, p tuning.Percentiles) []string {
		return []string{counting, fmt.Sprint(p.P50), fmt.Sprint(p.P90), fmt.Sprint(p.P99), fmt.Sprint(p.Max)}
	}
	for _, t := range suggestions.Tiers {
		rows = append(
			rows,
			append(
				[]string{t.Tier, fmt.Sprint(t.Principals), fmt.Sprint(t.MostActive)},
				formatPercentiles("cost", t.Cost)...),
			append([]string{"", "", ""}, formatPercentiles("requests", t.Requests)...),
		)
	}
	printTable(w, rows)
	for _, suggestion := range suggestions.Candidates {
		fmt.Fprintf(w, "\n%s (--policy %s):\n", methodTitles[suggestion.Method], suggestion.Method)
		rows = nil
		for _, l := range suggestion.Limits {
			rows = append(
				rows,
				[]string{
					"  " + l.Tier,
					fmt.Sprintf("{name: base, capacity: %d, refill: %s}", l.CapacityUnits, l.FormatRefill()),
				},
			)
		}
		if printTable(w, rows); suggestion.Problem != "" {
			fmt.Fprintf(w, "  These limits result in an invalid policy: %s\n", suggestion.Problem)
		}
	}
	fmt.Fprintln(w)
	if len(suggestions.Candidates) < len(methodTitles) {
		fmt.Fprintln(w, "--spend-ceiling with --price-per-million, and --backend-capacity, each enable another method.")
	}
	printNotes(w, suggestions.Notes)
}
