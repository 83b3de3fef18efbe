package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// row is one figure of quorumgate and, if Against is set, its ratio to a peer's.
type row struct {
	Suite   string  `json:"suite"`
	Title   string  `json:"title"`
	Unit    string  `json:"unit"`
	Figure  float64 `json:"figure"`
	Against string  `json:"against,omitzero"`
	Peer    float64 `json:"peer,omitzero"`
	Ratio   float64 `json:"ratio,omitzero"`
	// RoundRatios show the variance of Ratio, which is computed from the totals.
	RoundRatios []float64 `json:"round_ratios,omitzero"`
	Targets     []target  `json:"targets,omitempty"`
	// CPUMicros is for one decision, in all the servers and the load generator.
	CPUMicros     float64 `json:"cpu_micros,omitzero"`
	PeerCPUMicros float64 `json:"peer_cpu_micros,omitzero"`
	Snapshots     *int    `json:"snapshots,omitzero"`
}

// target bounds a row's ratio or, if it has none, its figure.
type target struct {
	Bound  float64 `json:"bound"`
	AtMost bool    `json:"at_most"`
	Met    bool    `json:"met"`
}

func newTargets(atMost bool, bounds ...float64) (targets []target) {
	for _, bound := range bounds {
		targets = append(targets, target{Bound: bound, AtMost: atMost})
	}
	return targets
}

func (r *row) evaluateTargets() {
	value := r.Figure
	if r.Against != "" {
		// At a tiny size, noise can make memory shrink as it fills.
		if r.Figure <= 0 || r.Peer <= 0 {
			r.Targets = nil
			return
		}
		r.Ratio = r.Figure / r.Peer
		value = r.Ratio
	}
	for i, t := range r.Targets {
		r.Targets[i].Met = value == t.Bound || (value < t.Bound) == t.AtMost
	}
}

// formatCells returns one cell for each of columns.
func (r *row) formatCells() []string {
	var peer, ratio, spread, cpu, snapshots string
	targetUnit := " " + r.Unit
	if r.Against != "" {
		peer, targetUnit = r.formatFigure(r.Peer), "×"
	}
	if r.Ratio != 0 {
		ratio = fmt.Sprintf("%.2f×", r.Ratio)
	}
	if len(r.RoundRatios) > 1 {
		spread = fmt.Sprintf("%.2f–%.2f", slices.Min(r.RoundRatios), slices.Max(r.RoundRatios))
	}
	if r.CPUMicros > 0 {
		cpu = fmt.Sprintf("%.1f", r.CPUMicros)
	}
	if r.PeerCPUMicros > 0 {
		cpu += fmt.Sprintf(" against %.1f", r.PeerCPUMicros)
	}
	if r.Snapshots != nil {
		snapshots = strconv.Itoa(*r.Snapshots)
	}
	var targets []string
	for _, t := range r.Targets {
		sign := map[bool]string{true: "≤", false: "≥"}[t.AtMost]
		outcome := map[bool]string{true: "met", false: "MISSED"}[t.Met]
		targets = append(targets, fmt.Sprintf("%s %g%s %s", sign, t.Bound, targetUnit, outcome))
	}
	return []string{
		r.Title,
		r.formatFigure(r.Figure),
		r.Against,
		peer,
		ratio,
		spread,
		strings.Join(targets, ", "),
		cpu,
		snapshots,
	}
}

func (r *row) formatSummary() string {
	return strings.Join(slices.DeleteFunc(r.formatCells(), func(cell string) bool { return cell == "" }), " | ")
}

func (r *row) formatFigure(figure float64) string {
	switch {
	case r.Unit == throughput.unit:
		return formatNumber(figure) + r.Unit
	case figure >= 100:
		return formatNumber(figure) + " " + r.Unit
	}
	return fmt.Sprintf("%.3g %s", figure, r.Unit)
}

func formatNumber[T int | float64](number T) string {
	return message.NewPrinter(language.English).Sprintf("%.0f", float64(number))
}
