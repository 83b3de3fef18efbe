package report

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

//go:embed report.html
var pageText string

var page = template.Must(template.New("report").Parse(pageText))

// Write renders the report of a run to w. command is the command line that reproduces the run.
func Write(w io.Writer, h *history.History, findings []check.Findings, command string) error {
	axis := newTimeline(h)
	return page.Execute(w, struct {
		*history.History
		Findings []check.Findings
		Outcome  check.Outcome
		Command  string
		Bands    []band
		Charts   []chart
	}{h, findings, check.CombineOutcomes(findings), command, axis.buildFaultBands(h.Faults), []chart{
		axis.buildThroughputChart(h), axis.buildLatencyChart(h), axis.buildRoleChart(h),
	}})
}
