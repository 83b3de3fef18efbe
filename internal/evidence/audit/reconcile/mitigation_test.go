package reconcile

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

func TestRunReportsDispatchAfterEdgeRejection(t *testing.T) {
	run := func(access ...string) (found string, summary *Summary, err error) {
		var s fixture
		for i, members := range access {
			s.addLogLine(`"path":"/open",`+members, i != 2, int64(i))
		}
		summary, err = Run(t.Context(), Options{
			Logs: []lines.Input{{Name: "access", Reader: strings.NewReader(strings.Join(s.log, "\n"))}},
			MitigationLogs: []lines.Input{
				{Name: "edge", Reader: strings.NewReader(`{"RayID":"00000000000000aa","Action":"block"}
				{"RayID":"00000000000000bb","Action":"managedChallengeBypassed"}
				{"edge_request_id":"c","action":"deny"}
				{"edge_request_id":"d","action":"shrug"}`)},
			},
			Evidence: func(context.Context, int64, int64, func(*export.Line, string) error) (*audit.Report, error) {
				return &audit.Report{}, nil
			},
			ExemptPaths: []string{"/open"},
			TempDir:     t.TempDir(),
		}, func(f *Finding) error {
			found += fmt.Sprintf("%s %s:%d;", f.Kind, f.File, f.Line)
			return nil
		})
		return found, summary, err
	}
	found, summary, err := run(
		`"edge_request_id":"00000000000000aa-CDG"`, `"edge_request_id":"00000000000000bb-CDG"`, `"edge_request_id":"c"`,
		`"status":200`,
	)
	if err != nil || found != "dispatched_after_mitigation access:1;unreadable_line edge:4;" ||
		*summary.Mitigations != (Mitigations{2, 1, 0, 1, 2}) {
		t.Fatalf("found %s, %+v, %v", found, summary, err)
	}
	if _, _, err := run(`"status":200`); err == nil || !strings.Contains(err.Error(), "edge_request_id") {
		t.Errorf("logs without edge request IDs: error %v, expected one about edge_request_id", err)
	}
}

func TestEveryCloudflareActionIsCounted(t *testing.T) {
	actions := strings.Fields(`unknown
		block challenge jschallenge connectionclose challengefailed jschallengeFailed managedchallenge
		forceConnectionClose allow log simulate bypass
		challengesolved challengebypassed jschallengesolved jschallengebypassed
		managed_challenge_skipped managedchallengenoninteractivesolved managedchallengeinteractivesolved
		managedchallengebypassed`)
	var edgeLog strings.Builder
	for index, action := range actions {
		fmt.Fprintf(&edgeLog, `{"RayID":"%016x","Action":%q}`+"\n", index, action)
	}
	var s fixture
	s.addLogLine(`"path":"/open","edge_request_id":"0000000000000000-CDG"`, true, 0)
	summary, err := Run(t.Context(), Options{
		Logs:           []lines.Input{{Name: "access", Reader: strings.NewReader(s.log[0])}},
		MitigationLogs: []lines.Input{{Name: "edge", Reader: strings.NewReader(edgeLog.String())}},
		Evidence: func(context.Context, int64, int64, func(*export.Line, string) error) (*audit.Report, error) {
			return &audit.Report{}, nil
		},
		ExemptPaths: []string{"/open"}, TempDir: t.TempDir(),
	}, func(f *Finding) error {
		t.Errorf("unexpected finding: %s %s", f.Kind, f.Detail)
		return nil
	})
	expected := Mitigations{Rejections: 8, Allowed: 12, UnknownActions: 1, traceableCount: 1}
	if err != nil || *summary.Mitigations != expected {
		t.Fatalf("summary %+v, error %v; expected %+v", summary, err, expected)
	}
}
