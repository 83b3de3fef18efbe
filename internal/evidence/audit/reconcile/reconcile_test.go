package reconcile

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

const startMs = 1_800_000_000_000

// fixture is a set of evidence lines and the corresponding access log.
type fixture struct {
	evidence []export.Line
	log      []string
	report   audit.Report
}

func makeReceipt(id string) fsm.Digest { return fsm.ComputeDigest("receipt of " + id) }

func (s *fixture) addResponse(outcome, id string, atMs int64) {
	line := export.Line{
		Kind:   api.KindDecision,
		Record: fsm.Record{Number: uint64(len(s.evidence)), CalendarMs: startMs + atMs, Receipt: makeReceipt(id)},
	}
	d := &line.Record.Decision
	d.Request.ID, d.Verdict.Allowed, d.Replayed = fsm.ComputeDigest(id), outcome != "FAIL", outcome == "REPLAY"
	if outcome == "ERROR" {
		line.Kind, line.Error = api.KindError, &ledger.ErrorEntry{ErrorRecord: ledger.ErrorRecord{ID: d.Request.ID}}
	}
	s.evidence = append(s.evidence, line)
}

// addLogLine appends an access log line, and returns its line number.
func (s *fixture) addLogLine(members string, sent bool, atMs int64) uint64 {
	s.log = append(s.log, fmt.Sprintf(`{"time":%.3f,"dispatched":%t,%s}`, float64(startMs+atMs)/1000, sent, members))
	return uint64(len(s.log))
}

func formatIDMember(id string) string { return fmt.Sprintf(`"request_id":%q`, id) }

func (s *fixture) reconcile(t *testing.T, options Options) (findings []Finding, summary *Summary) {
	t.Helper()
	options.Logs, options.TempDir, options.Margin = []lines.Input{
		{Name: "log", Reader: strings.NewReader(strings.Join(s.log, "\n"))},
	}, t.TempDir(), time.Minute
	options.Evidence = func(
		_ context.Context, _, _ int64, visit func(*export.Line, string) error,
	) (*audit.Report, error) {
		for i := range s.evidence {
			if err := visit(&s.evidence[i], ""); err != nil {
				return nil, err
			}
		}
		s.report.CoversToMs = startMs + 1e9
		return &s.report, nil
	}
	summary, err := Run(t.Context(), options, func(f *Finding) error {
		findings = append(findings, *f)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	accounted := summary.Admitted + summary.RejectedAfterFail + summary.RejectedAfterError + summary.RejectedAfterPass +
		summary.RejectedWithoutDecision + summary.Exempt + summary.OutsideWindow +
		summary.CountFindings() - summary.Findings[PassWithoutRequest]
	if accounted != summary.Lines || summary.CountFindings() != uint64(len(findings)) {
		t.Errorf("%d lines are accounted for in %+v", accounted, summary)
	}
	return findings, summary
}

func TestRunFindsInjectedFaultsWithAnyChunkSize(t *testing.T) {
	var s fixture
	var expected, unmatchedPasses []string
	expect := func(kind string, line uint64) { expected = append(expected, fmt.Sprint(kind, line)) }
	random := rand.New(rand.NewPCG(1, 2))
	s.addLogLine(`"path":"/first"`, false, 0)
	const count = 3000
	for atMs := range int64(count) {
		id := fmt.Sprint("r", atMs)
		identifier := formatIDMember(id)
		if random.IntN(3) == 0 {
			identifier = fmt.Sprintf(`"receipt":"%s"`, makeReceipt(id))
		}
		switch random.IntN(12) {
		case 0:
			expect(NoDecision, s.addLogLine(identifier, true, atMs))
		case 1:
			expect(NoDecision, s.addLogLine(`"path":"/static/../v1"`, true, atMs))
			s.addLogLine(`"path":"/static/app.js?v=2"`, true, atMs)
			s.addLogLine(identifier+`,"method":"OPTIONS"`, true, atMs)
		case 2:
			s.addResponse("FAIL", id, atMs)
			expect(DispatchedAfterFail, s.addLogLine(identifier, true, atMs))
		case 3:
			s.addResponse("ERROR", id, atMs)
			expect(DispatchedAfterError, s.addLogLine(formatIDMember(id), true, atMs))
		case 4:
			s.addResponse("PASS", id, atMs)
			s.addResponse("REPLAY", id, atMs)
			s.addLogLine(identifier, true, atMs)
			expect(DispatchedTwice, s.addLogLine(formatIDMember(id), true, atMs))
		case 5:
			unmatchedPasses = append(unmatchedPasses, fmt.Sprint(PassWithoutRequest, len(s.evidence)))
			s.addResponse("PASS", id, atMs)
		case 6:
			s.addResponse([]string{"FAIL", "ERROR", "PASS"}[random.IntN(3)], id, atMs)
			s.addLogLine(identifier, false, atMs)
		case 7:
			s.addLogLine(identifier, false, atMs)
		case 8:
			s.log = append(s.log, `10.0.0.1 - - "GET / HTTP/1.1" 200`)
			expect(UnreadableLine, uint64(len(s.log)))
		case 9:
			s.addResponse("ERROR", id, atMs)
			fallthrough
		default:
			s.addResponse("PASS", id, atMs)
			s.addLogLine(identifier, true, atMs)
		}
	}
	s.addLogLine(`"path":"/last"`, false, count)
	for _, chunkSize := range []int{1 << 20, 40} {
		findings, _ := s.reconcile(
			t,
			Options{
				SortChunkSize: chunkSize,
				ExemptMethods: []string{"options"},
				ExemptPaths:   []string{"/static/*", "/static/*/*"},
			},
		)
		var actual []string
		for _, f := range findings {
			if f.Kind == PassWithoutRequest {
				f.Line = *f.Position
			}
			actual = append(actual, fmt.Sprint(f.Kind, f.Line))
		}
		if !slices.Equal(actual, slices.Concat(expected, unmatchedPasses)) {
			t.Errorf("chunk size %d: the %d findings differ from the %d expected",
				chunkSize, len(actual), len(expected)+len(unmatchedPasses))
		}
	}
}

func TestRunHandlesTimeRangeBoundaries(t *testing.T) {
	var s fixture
	s.report.CoversFromMs = startMs + 1000
	s.addLogLine(formatIDMember("pruned"), true, 500)
	s.addResponse("PASS", "before the log", 400)
	s.addResponse("PASS", "long", 1000)
	s.addResponse("PASS", "running", 9000)
	s.addLogLine(formatIDMember("long"), true, 10_000)
	for _, c := range []struct {
		options  Options
		expected map[string]uint64
	}{
		{Options{}, map[string]uint64{OutsideEvidence: 1, PassWithoutRequest: 1}},
		{Options{InFlight: 2 * time.Second}, map[string]uint64{OutsideEvidence: 1}},
		{Options{Partial: true, SinceMs: startMs + 1000}, map[string]uint64{}},
	} {
		if _, summary := s.reconcile(t, c.options); !maps.Equal(summary.Findings, c.expected) {
			t.Errorf("%+v: %v", c.options, summary.Findings)
		}
	}
}

func TestParseLineSupportsEachGatewayFormat(t *testing.T) {
	sent := logEntry{
		timeMs:     startMs + 250,
		id:         "a",
		dispatched: true,
		status:     "200",
		method:     "POST",
		host:       "h",
		path:       "/p",
	}
	denied := sent
	denied.dispatched, denied.status = false, "429"
	for line, expected := range map[string]logEntry{
		`{"time":"1800000000.250","request_id":"a","gateway_request_id":"b","receipt":"",` +
			`"upstream":"10.0.0.1:80","status":200,"method":"POST","host":"h","path":"/p"}`: sent,
		`{"time":"2027-01-15 09:00:00.25+0100","request_id":null,"denied_request_id":"a",` +
			`"upstream":"-","status":"429","method":"POST","host":"h","path":"/p?q"}`: denied,
		`{"ts":1800000000.25,"request":{"method":"POST","host":"h","uri":"/p"},"status":429,` +
			`"resp_headers":{"Quorumgate-Request-Id":["a"],"Quorumgate-Dispatched":["false"]}}`: denied,
		`{"ts":1800000000.25,"request":{"method":"POST","host":"h","uri":"/p"},"status":200,` +
			`"resp_headers":{"Quorumgate-Request-Id":["a"]}}`: sent,
		`{"time":1800000000.25,"request_id":"a","method":"POST","host":"h","path":"/p",` +
			`"status":429,"dispatched":null}`: denied,
		`{"DownstreamStatus":200,"RequestHost":"h","RequestMethod":"POST","RequestPath":"/p",` +
			`"ServiceURL":"http://b","StartUTC":"2027-01-15T08:00:00.25Z",` +
			`"request_Quorumgate-Request-Id":"a","time":"2027-01-15T08:00:01Z"}`: sent,
		`{"DownstreamStatus":429,"RequestHost":"h","RequestMethod":"POST","RequestPath":"/p",` +
			`"StartUTC":"2027-01-15T08:00:00.25Z","downstream_Quorumgate-Request-Id":"a"}`: denied,
	} {
		if actual, err := parseLine([]byte(line)); actual != expected || err != nil {
			t.Errorf("%s\nactual %+v, %v", line, actual, err)
		}
	}
	for line, cause := range map[string]string{
		`{"time":1800000000,"request_id":"a"}`:                     "neither \"upstream\" nor",
		`{"time":1800000000000,"upstream":""}`:                     "nor Unix seconds",
		`{"time":"2027-01-15 08:00:00","upstream":""}`:             "with a zone",
		`{"upstream":""}`:                                          "no \"time\"",
		`{"time":1800000000,"dispatched":"maybe"}`:                 "not true or false",
		`{"time":1800000000,"upstream":"x","receipt":"abc"}`:       "not 64 hex",
		`{"time":1800000000,"dispatched":true,"dispatched":false}`: "unique keys",
		`{"time":1800000000,"upstream":"x"`:                        "complete JSON object",
	} {
		if _, err := parseLine([]byte(line)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s\nactual %v", line, err)
		}
	}
}
