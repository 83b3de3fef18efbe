package report

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/check"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

func TestReportIsSelfContainedAndEscaped(t *testing.T) {
	const markup = "<script>alert(1)</script>"
	span := history.Span{Start: time.Second, End: 2 * time.Second}
	h := &history.History{
		Seed: 42,
		End:  4 * time.Second,
		Attempts: []history.Attempt{
			{Span: span, Result: history.Decided, Verdict: api.Verdict{Allowed: true}},
			{Span: span, Result: history.Unknown},
		},
		Faults: []history.Fault{{Span: span, Kind: "kill-leader", Detail: markup}},
		Polls:  []history.Poll{{Span: span, Nodes: []api.NodeStatus{{Name: markup, Role: api.RoleLeader}}}},
	}
	var page strings.Builder
	findings := []check.Findings{{Name: "linearizable", Outcome: check.Violated, Details: []string{markup}}}
	if err := Write(&page, h, findings, "again"); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{
		"seed 42 violated", `<rect class="fault" x="250" width="250"`, `<rect class="pass" x="500"`,
		`<rect class="unknown"`, `<rect class="leader"`, "&lt;script&gt;",
	} {
		if !strings.Contains(page.String(), expected) {
			t.Errorf("the page lacks %s", expected)
		}
	}
	for _, forbidden := range []string{"<script", "src=", "href=", "NaN", "ZgotmplZ"} {
		if strings.Contains(page.String(), forbidden) {
			t.Errorf("the page contains %s", forbidden)
		}
	}
}
