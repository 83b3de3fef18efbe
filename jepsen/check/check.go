package check

import (
	"fmt"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// maxViolations is the maximum number of violations that one checker lists in Findings.Details.
const maxViolations = 10

// Checker verifies one property of a history.
type Checker struct {
	Name string
	// Claim states the property that holds if the checker passes.
	Claim string
	Check func(*history.History, *Findings)
}

// Outcome is the result of a checker.
type Outcome string

// The outcomes of a checker.
const (
	Passed       Outcome = "passed"
	Violated     Outcome = "violated"
	Inconclusive Outcome = "inconclusive"
)

// Findings is the result of running one checker on one history.
type Findings struct {
	Name, Claim string
	Outcome     Outcome
	// Summary states how much was examined.
	Summary string
	// Details describes the first maxViolations violations, or why the check was inconclusive.
	Details    []string
	Violations int
}

// ReportViolation records a violation.
func (f *Findings) ReportViolation(format string, args ...any) {
	f.Outcome = Violated
	if f.Violations++; f.Violations <= maxViolations {
		f.Details = append(f.Details, fmt.Sprintf(format, args...))
	}
}

// ReportInconclusive records that the history has too little information for the check. It never overrides a
// violation.
func (f *Findings) ReportInconclusive(format string, args ...any) {
	if f.Outcome == Passed {
		f.Outcome = Inconclusive
	}
	f.Details = append(f.Details, fmt.Sprintf(format, args...))
}

// SetExaminedCount sets Summary to count followed by pluralNoun. A count of 0 makes the check inconclusive.
func (f *Findings) SetExaminedCount(count int, pluralNoun string) {
	f.Summary = fmt.Sprintf("%d %s", count, pluralNoun)
	if count == 0 {
		f.ReportInconclusive("there were no %s", pluralNoun)
	}
}

// SelectCheckers returns the checkers of a scenario. A run needs minVerdicts to be conclusive.
func SelectCheckers(scenario history.Scenario, minVerdicts int) []Checker {
	switch scenario {
	case history.Upgrade:
		return append(ListStandardCheckers(minVerdicts), UpgradeCompletes)
	case history.FullTables:
		// The other checkers require that no request id expires and that the history has every request.
		return []Checker{
			CallersIsolated, FloodNeverOverspent, NeverOverspent, NoWrongDenial, ClusterTime, ReplicasAgree,
			WellFormed, FaultsHandled, ServiceReturns, EnoughVerdicts(minVerdicts),
		}
	default:
		return ListStandardCheckers(minVerdicts)
	}
}

// ListStandardCheckers returns the checkers of the standard scenario.
func ListStandardCheckers(minVerdicts int) []Checker {
	return []Checker{
		Linearizable,
		NeverOverspent,
		NoWrongDenial,
		AlgorithmsExact,
		AlgorithmsBounded,
		ChargedOnce,
		UnchargedMeansUncharged,
		ClusterTime,
		ReplicasAgree,
		EvidenceComplete,
		WellFormed,
		FaultsHandled,
		ServiceReturns,
		EnoughVerdicts(minVerdicts),
	}
}

// Run applies each checker to the history.
func Run(h *history.History, checkers ...Checker) []Findings {
	findings := make([]Findings, len(checkers))
	for i, checker := range checkers {
		findings[i] = Findings{Name: checker.Name, Claim: checker.Claim, Outcome: Passed}
		checker.Check(h, &findings[i])
	}
	return findings
}

// CombineOutcomes returns the worst outcome in findings: Violated, then Inconclusive, then Passed.
func CombineOutcomes(findings []Findings) Outcome {
	worst := Passed
	for _, f := range findings {
		if f.Outcome != Passed && worst != Violated {
			worst = f.Outcome
		}
	}
	return worst
}
