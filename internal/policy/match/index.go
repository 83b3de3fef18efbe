package match

import (
	"cmp"
	"math/bits"
	"time"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// Request holds the properties of a request that rules can match on or count by.
type Request struct {
	// Principal is empty for an anonymous caller.
	Tenant, Principal, APIKey, Session, Model string
	// Routes holds the name of every route that the request could map to.
	Routes     []string
	CostUnits  int64
	CalendarMs int64
	Signals    signals.Values
	Attributes map[string]string
	// Suspect makes a missing signal satisfy every condition on that signal. If it is false, rules
	// that need a missing signal are skipped.
	Suspect bool
	// HasCredentials is true for a forward-auth request that presents credentials. Only such a
	// request can match a rule that counts failed authentications.
	HasCredentials bool
}

// Index holds a list of rules, with an inverted index for each kind of condition.
type Index struct {
	rules    []indexedRule
	allRules ruleSet
	// rulesBySignal holds, for each signal, the rules that match on it or count by it.
	rulesBySignal [len(policy.SignalNames)]ruleSet

	routes, models, tenants, principals conditionIndex[string]
	ja3s, ja4s, countries               conditionIndex[string]
	anonymous, verifiedBot              conditionIndex[bool]
	asns                                conditionIndex[uint32]
	botScores                           conditionIndex[int]
	addresses                           prefixIndex
	userAgents                          substringIndex
}

type indexedRule struct {
	*policy.Rule
	exceptions map[policy.Exception]bool
	// zone is set for a time_of_day condition without a replicated offset table, which was applied
	// at level 1. If this machine's database lacks the zone, zone is nil and the condition always
	// matches.
	zone *time.Location
}

// NewIndex indexes rules, of which there may be at most policy.MaxRules + policy.MaxRestrictions.
func NewIndex(rules []*policy.Rule) *Index {
	index := &Index{userAgents: substringIndex{substringsByBigram: map[uint16][]string{}}}
	for i, rule := range rules {
		conditions := &rule.Match
		index.rules = append(index.rules, newIndexedRule(rule))
		index.allRules.add(i)
		for signal := range index.rulesBySignal {
			if rule.Signals()&(1<<signal) != 0 {
				index.rulesBySignal[signal].add(i)
			}
		}
		var scores []int
		for score := 1; score < conditions.BotScoreBelow; score++ {
			scores = append(scores, score)
		}
		index.routes.add(i, conditions.Routes...)
		index.models.add(i, conditions.Models...)
		index.tenants.add(i, conditions.Tenants...)
		index.principals.add(i, conditions.Principals...)
		index.anonymous.add(i, toSlice(conditions.Anonymous)...)
		index.addresses.add(i, conditions.IPs)
		index.asns.add(i, conditions.ASNs...)
		index.ja3s.add(i, conditions.JA3s...)
		index.ja4s.add(i, conditions.JA4s...)
		index.countries.add(i, conditions.Countries...)
		index.userAgents.add(i, conditions.UserAgents)
		index.botScores.add(i, scores...)
		index.verifiedBot.add(i, toSlice(conditions.VerifiedBot)...)
	}
	return index
}

func newIndexedRule(rule *policy.Rule) indexedRule {
	indexed := indexedRule{Rule: rule, exceptions: map[policy.Exception]bool{}}
	for _, exception := range rule.Except {
		indexed.exceptions[exception] = true
	}
	if timeOfDay := rule.Match.TimeOfDay; timeOfDay != nil && timeOfDay.Table == nil {
		indexed.zone, _ = time.LoadLocation(timeOfDay.Zone)
	}
	return indexed
}

func toSlice(flag *bool) []bool {
	if flag == nil {
		return nil
	}
	return []bool{*flag}
}

// Match appends the rules that request matches to matched, in index order. degraded is true if a
// rule satisfies every other condition but needs a signal that request lacks.
func (index *Index) Match(matched []*policy.Rule, request *Request) (_ []*policy.Rule, degraded bool) {
	candidateRules := index.allRules
	index.routes.filterRules(&candidateRules, request.Routes...)
	if request.Model != "" { // An unknown model could be any.
		index.models.filterRules(&candidateRules, request.Model)
	}
	index.tenants.filterRules(&candidateRules, request.Tenant)
	index.principals.filterRules(&candidateRules, request.Principal)
	index.anonymous.filterRules(&candidateRules, request.Principal == "")
	var missingSignal, skipped ruleSet
	for signal := range index.rulesBySignal {
		if request.Signals.Known&(1<<signal) != 0 {
			index.filterBySignal(&candidateRules, 1<<signal, &request.Signals)
			continue
		}
		missingSignal.unionWith(&index.rulesBySignal[signal])
		if !request.Suspect && request.Signals.Malformed&(1<<signal) == 0 {
			skipped.unionWith(&index.rulesBySignal[signal])
		}
	}
	for word, candidates := range candidateRules {
		for candidates != 0 {
			bit := bits.TrailingZeros64(candidates)
			candidates &^= 1 << bit
			rule, lacksSignal := &index.rules[word*64+bit], missingSignal[word]&(1<<bit) != 0
			if !rule.matchesUnindexedConditions(request) {
				continue
			}
			if degraded = degraded || lacksSignal; skipped[word]&(1<<bit) != 0 {
				candidates &^= skipped[word] // degraded is set, so the other skipped rules cannot affect the result.
			} else {
				matched = append(matched, rule.Rule)
			}
		}
	}
	return matched, degraded
}

func (index *Index) filterBySignal(rules *ruleSet, signal policy.SignalSet, values *signals.Values) {
	switch signal {
	case policy.SignalIP:
		index.addresses.filterRules(rules, values.IP)
	case policy.SignalASN:
		index.asns.filterRules(rules, values.ASN)
	case policy.SignalJA3:
		index.ja3s.filterRules(rules, values.JA3)
	case policy.SignalJA4:
		index.ja4s.filterRules(rules, values.JA4)
	case policy.SignalCountry:
		index.countries.filterRules(rules, values.Country)
	case policy.SignalUserAgent:
		index.userAgents.filterRules(rules, values.UserAgent)
	case policy.SignalBotScore:
		index.botScores.filterRules(rules, values.BotScore)
	case policy.SignalVerifiedBot:
		index.verifiedBot.filterRules(rules, values.VerifiedBot)
	}
}

// matchesUnindexedConditions checks the cost, credential, exception and time-of-day conditions.
func (r *indexedRule) matchesUnindexedConditions(request *Request) bool {
	if request.CostUnits < r.Match.CostAtLeast || r.CountsFailedAuthentications && !request.HasCredentials {
		return false
	}
	if r.isExempt(request) {
		return false
	}
	timeOfDay := r.Match.TimeOfDay
	if timeOfDay == nil || timeOfDay.Table == nil && r.zone == nil {
		return true
	}
	const minutesPerDay = 24 * 60
	localMs := request.CalendarMs + timeOfDay.Table.OffsetMsAt(request.CalendarMs)
	hour, minute, _ := time.UnixMilli(localMs).In(cmp.Or(r.zone, time.UTC)).Clock()
	minutesSinceStart := (hour*60 + minute - timeOfDay.FromMinute + minutesPerDay) % minutesPerDay
	return minutesSinceStart < (timeOfDay.ToMinute-timeOfDay.FromMinute+minutesPerDay)%minutesPerDay
}

// isExempt reports whether the rule's exceptions list the caller. An anonymous caller is never exempt.
func (r *indexedRule) isExempt(request *Request) bool {
	if len(r.exceptions) == 0 || request.Principal == "" {
		return false
	}
	return r.exceptions[policy.Exception{Tenant: request.Tenant}] ||
		r.exceptions[policy.Exception{Tenant: request.Tenant, Principal: request.Principal}]
}
