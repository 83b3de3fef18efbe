package fsm

import (
	"iter"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

// RuleMatches is the encoded result of matching a request against the rules on the proposing node.
// It contains a two-byte header (the available signals and a degraded flag), followed by the name
// and counter key of each matched rule. It is empty if there were no rules. It is a string so that
// it is immutable and comparable.
type RuleMatches string

const ruleMatchesHeaderBytes = 2

// AppendRuleMatchesHeader appends the header of a RuleMatches. Calls to AppendRuleMatch follow it.
func AppendRuleMatchesHeader(buf []byte, known policy.SignalSet, degraded bool) []byte {
	return binenc.AppendBool(append(buf, byte(known)), degraded)
}

// AppendRuleMatch appends one matched rule. The first byte holds the length of the name and a bit
// that marks a nonzero key; a zero key is omitted.
func AppendRuleMatch(buf []byte, rule string, key match.Key) []byte {
	if key == (match.Key{}) {
		return append(append(buf, byte(len(rule))<<1), rule...)
	}
	return append(append(append(buf, byte(len(rule))<<1|1), rule...), key[:]...)
}

// Signals returns the signals that were present and trusted.
func (m RuleMatches) Signals() policy.SignalSet {
	if m == "" {
		return 0
	}
	return policy.SignalSet(m[0])
}

// IsDegraded reports whether a rule needed a signal that was missing, stale or untrusted.
func (m RuleMatches) IsDegraded() bool { return len(m) >= ruleMatchesHeaderBytes && m[1] != 0 }

// All yields the name and counter key of each matched rule.
func (m RuleMatches) All() iter.Seq2[string, match.Key] {
	return func(yield func(string, match.Key) bool) {
		for rest := string(m[min(len(m), ruleMatchesHeaderBytes):]); rest != ""; {
			var key match.Key
			nameEnd := 1 + int(rest[0]>>1)
			end := nameEnd + int(rest[0]&1)*len(key)
			if end > len(rest) {
				return
			}
			if copy(key[:], rest[nameEnd:end]); !yield(rest[1:nameEnd], key) {
				return
			}
			rest = rest[end:]
		}
	}
}

// RuleOutcome is the result of one rule for one request. The values are persisted.
type RuleOutcome uint8

// The outcomes.
const (
	// RuleSkipped means that the rule applies to other tiers, or that the decision was a replay.
	RuleSkipped RuleOutcome = iota
	// RulePassed means that the rule allowed the request, regardless of the other limits.
	RulePassed
	// RuleDenied means that the rule denied the request.
	RuleDenied
	// RuleWouldDeny means that an observe-only rule would have denied the request.
	RuleWouldDeny
	// RuleUncounted means that an observe-only rule had no table capacity for a new key.
	RuleUncounted
)

// RuleOutcomeNames maps each RuleOutcome to its name.
var RuleOutcomeNames = []string{"skipped", "passed", "denied", "would_deny", "uncounted"}

func (o RuleOutcome) String() string { return RuleOutcomeNames[o] }

// RuleOutcomes holds one RuleOutcome byte for each element of a RuleMatches. Missing trailing
// elements are RuleSkipped.
type RuleOutcomes string

// At returns the outcome of the match at index.
func (o RuleOutcomes) At(index int) RuleOutcome {
	if index >= len(o) || int(o[index]) >= len(RuleOutcomeNames) {
		return RuleSkipped
	}
	return RuleOutcome(o[index])
}

// ByRule yields the name and outcome of each rule that was not skipped.
func (o RuleOutcomes) ByRule(matches RuleMatches) iter.Seq2[string, RuleOutcome] {
	return func(yield func(string, RuleOutcome) bool) {
		index := 0
		for name := range matches.All() {
			if outcome := o.At(index); outcome != RuleSkipped && !yield(name, outcome) {
				return
			}
			index++
		}
	}
}
