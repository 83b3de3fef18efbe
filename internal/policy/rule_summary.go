package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// Summary describes the complete rule in one line. Equivalent rules have equal summaries, which the
// state machine relies on to detect a repeated restriction.
func (r *Rule) Summary() string {
	conditions := &r.Match
	parts := []string{
		formatQuotedList("routes", conditions.Routes...),
		formatQuotedList("models", conditions.Models...),
		formatQuotedList("tenants", conditions.Tenants...),
		formatQuotedList("principals", conditions.Principals...),
		formatQuotedList("tiers", conditions.Tiers...),
		formatIfSet("anonymous", conditions.Anonymous),
		formatIfNonzero("cost_at_least", conditions.CostAtLeast),
		formatIfSet("time_of_day", conditions.TimeOfDay),
		formatList("ips", conditions.IPs),
		formatList("asns", conditions.ASNs),
		formatList("ja3", conditions.JA3s),
		formatList("ja4", conditions.JA4s),
		formatList("countries", conditions.Countries),
		formatQuotedList("user_agents", conditions.UserAgents...),
		formatIfNonzero("bot_score_below", conditions.BotScoreBelow),
		formatIfSet("verified_bot", conditions.VerifiedBot),
		formatList("except", r.Except),
		formatList("count_by", r.CountBy),
		"counts " + r.FormatCounts(),
		r.formatAlgorithmSettings(),
		r.Action.String(),
	}
	if r.HoldMs > 0 {
		parts = append(parts, "hold "+formatDuration(r.HoldMs))
	}
	if controller := &r.Feedback; r.Backend != "" {
		toWeight := func(millionths int64) Weight { return Weight(millionths * int64(UnitWeight) / feedback.FullShare) }
		parts = append(parts, fmt.Sprintf("feedback from %s, floor %s, interval %s, relax_after %s",
			r.Backend, toWeight(controller.Floor), formatDuration(controller.IntervalMs),
			formatDuration(controller.RelaxAfterMs)))
		for i, band := range controller.Bands {
			if band != (feedback.Band{}) {
				parts = append(parts, fmt.Sprintf("%s %s to %s",
					feedback.MetricNames[i], toWeight(band.RelaxBelow), toWeight(band.TightenAbove)))
			}
		}
	}
	return joinNonEmpty(parts)
}

func (t TimeOfDay) String() string {
	return fmt.Sprintf("%02d:%02d to %02d:%02d %s",
		t.FromMinute/60, t.FromMinute%60, t.ToMinute/60, t.ToMinute%60, t.Zone)
}

func (e Exception) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%q/%q", e.Tenant, e.Principal), `/""`)
}

func formatList[T any](label string, members []T) string {
	if len(members) == 0 {
		return ""
	}
	var texts []string
	for _, member := range members {
		texts = append(texts, fmt.Sprint(member))
	}
	slices.Sort(texts)
	return label + " " + strings.Join(texts, " ")
}

func formatIfSet[T any](label string, setting *T) string {
	if setting == nil {
		return ""
	}
	return fmt.Sprintf("%s %v", label, *setting)
}

func formatIfNonzero[T int | int64](label string, n T) string {
	if n == 0 {
		return ""
	}
	return formatIfSet(label, &n)
}
