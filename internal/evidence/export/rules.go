package export

import (
	"bytes"
	"encoding/hex"
	"slices"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

// addRuleMatches appends the "screening" member. It appends nothing if no rules were active for decision.
func (o jsonObject) addRuleMatches(decision *fsm.Decision) jsonObject {
	matches := decision.Request.RuleMatches
	if matches == "" {
		return o
	}
	o = o.addRaw(`,"screening":{"signals":[`)
	for i, name := range matches.Signals().Names() {
		o = o.addSeparator(i).addRaw(`"`).addRaw(name).addRaw(`"`)
	}
	o = o.addRaw("]").addBool("degraded", matches.IsDegraded()).addKey("rules").addRaw("[")
	i := 0
	for name, key := range matches.All() {
		o = o.addSeparator(i).
			addRaw(`{"outcome":"`).
			addRaw(decision.RuleOutcomes.At(i).String()).
			addRaw(`"`).
			addString("name", name)
		if key != (match.Key{}) {
			o = o.addHex("key", key[:])
		}
		o, i = o.addRaw("}"), i+1
	}
	return o.addRaw("]}")
}

// addSeparator appends a comma before every array element except the first.
func (o jsonObject) addSeparator(itemIndex int) jsonObject {
	if itemIndex == 0 {
		return o
	}
	return o.addRaw(",")
}

// parseRuleMatches is the inverse of addRuleMatches. It ignores invalid values, which Parse detects by comparison.
func parseRuleMatches(decoded *api.RecordRuleMatches) (fsm.RuleMatches, fsm.RuleOutcomes) {
	var signals policy.SignalSet
	for _, name := range decoded.Signals {
		if bit := slices.Index(policy.SignalNames[:], name); bit >= 0 {
			signals |= 1 << bit
		}
	}
	matches := fsm.AppendRuleMatchesHeader(nil, signals, decoded.Degraded)
	var outcomes []byte
	for _, rule := range decoded.Rules {
		var key match.Key
		keyBytes, _ := hex.DecodeString(rule.Key)
		copy(key[:], keyBytes)
		matches = fsm.AppendRuleMatch(matches, rule.Name, key)
		outcomes = append(outcomes, byte(slices.Index(fsm.RuleOutcomeNames, rule.Outcome)))
	}
	return fsm.RuleMatches(matches), fsm.RuleOutcomes(bytes.TrimRight(outcomes, "\x00"))
}
