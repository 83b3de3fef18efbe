package audit_test

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

var publicKey = ledgertest.Key.Public().(ed25519.PublicKey)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openLedgerWithRecords returns a ledger that contains records and three ERROR responses.
func openLedgerWithRecords(t testing.TB, records []fsm.Record, recordsPerSegment int) *ledger.Ledger {
	l := ledgertest.Open(t, ledger.Options{Node: "n1"})
	ledgertest.AppendRecords(l, records, recordsPerSegment)
	for i := range 3 {
		l.RecordErrors(1, func() ledger.ErrorRecord {
			return ledger.ErrorRecord{
				Tenant: fsm.ComputeDigest("t1"),
				ID:     fsm.ComputeDigest(fmt.Sprint("e-", i)),
				Type:   api.ProblemNoQuorum,
			}
		})
	}
	requireNoError(t, l.Sync())
	return l
}

// exportLedger returns the lines of an export of l, with at most recordsPerPage records on each page.
func exportLedger(t testing.TB, l *ledger.Ledger, filter api.EvidenceFilter, recordsPerPage int) (text []string) {
	for _, log := range []string{api.LogLedger, api.LogErrors} {
		query := api.EvidenceQuery{Log: log, Filter: filter, ErrorLogs: []string{"n1"}, Limit: recordsPerPage}
		for {
			page, err := export.AppendPage(t.Context(), nil, l, query)
			requireNoError(t, err)
			text = append(text, strings.Split(strings.TrimSpace(string(page)), "\n")...)
			var trailer api.PageTrailer
			requireNoError(t, json.Unmarshal([]byte(text[len(text)-1]), &trailer))
			query.From, query.Continues = trailer.To, true
			if trailer.Last {
				break
			}
		}
	}
	return text
}

func verifyText(t testing.TB, text string, options audit.VerifyOptions) *audit.Report {
	t.Helper()
	if options.Key == nil {
		options.Key = publicKey
	}
	report, err := audit.Verify(t.Context(), []lines.Input{{Name: "export", Reader: strings.NewReader(text)}}, options)
	requireNoError(t, err)
	return report
}

func verifyLines(t testing.TB, text []string) *audit.Report {
	t.Helper()
	return verifyText(t, strings.Join(text, "\n"), audit.VerifyOptions{})
}

func findLineIndex(text []string, position int) int {
	return slices.IndexFunc(text, func(line string) bool {
		return strings.Contains(line, fmt.Sprintf(`"position":%d,`, position)) &&
			!strings.HasPrefix(line, `{"kind":"policy"`)
	})
}

func TestExportVerifiesAndHasSchemaFields(t *testing.T) {
	records := ledgertest.GenerateRecords(1, 2500)
	text := exportLedger(t, openLedgerWithRecords(t, records, 611), api.EvidenceFilter{}, math.MaxInt)
	report := verifyLines(t, text)
	if !report.Verified || report.Decisions+report.Settlements+report.Changes != 2500 || report.Errors != 3 ||
		!report.Contiguous ||
		len(report.Caveats) > 0 {
		t.Fatalf("%+v, %v", report, report.Finding)
	}
	for _, line := range text {
		if !strings.HasPrefix(line, `{"kind":"seal"`) {
			requireNoError(t, json.Unmarshal([]byte(line), new(api.Record), json.RejectUnknownMembers(true)))
		}
	}
	for line, fields := range map[string]string{
		text[1]: `schema_version control request_id_sha256 scope_id_sha256 policy_sha256 policy_version
			cost_units remaining_units remaining_milliunits decided_at_ms replayed outcome tenant_id_sha256
			principal_id_sha256 tier tier_policy_sha256 tier_policy_version rate_policy_ref rate_policy_sha256
			rate_policy_version rate_policy_authority_receipt_sha256 authentication_receipt_sha256
			entitlement_receipt_sha256 rate_decision_receipt_sha256`,
		text[len(text)-2]: `schema_version control request_id_sha256 scope_id_sha256 policy_sha256 error_type outcome`,
	} {
		for field := range strings.FieldsSeq(fields) {
			if !strings.Contains(line, `"`+field+`":`) {
				t.Errorf("no %s in %s", field, line)
			}
		}
	}
}

// listAlteredValues returns replacements for value, of the same JSON type and of another type.
func listAlteredValues(value jsontext.Value) []string {
	text := string(value)
	switch value.Kind() {
	case '"':
		flipped := map[bool]string{true: "1", false: "0"}[text[1] == '0']
		return []string{`"` + flipped + text[min(2, len(text)-1):], `"x` + text[1:], "null"}
	case '0':
		return []string{"1" + text, text + ".5", `"` + text + `"`}
	case 't':
		return []string{"false", "1"}
	case 'f':
		return []string{"true", "0"}
	case '[':
		digest := `"` + strings.Repeat("ab", 32) + `"`
		return []string{
			"[1]",
			"[" + digest + "]",
			strings.Replace(text, `":"`, `":"0`, 1) + " ",
			strings.Replace(text, "]", ","+digest+"]", 1),
		}
	}
	return []string{`"` + strings.Repeat("ab", 32) + `"`, `""`}
}

func TestVerifyDetectsChangeToAnyField(t *testing.T) {
	l := openLedgerWithRecords(t, ledgertest.GenerateRecords(2, 120), 50)
	all := exportLedger(t, l, api.EvidenceFilter{}, math.MaxInt)
	var entitled api.Record
	requireNoError(t, json.Unmarshal([]byte(all[97]), &entitled))
	text := exportLedger(
		t, l, api.EvidenceFilter{TenantIDSHA256: entitled.Subjects[0].TenantIDSHA256, SinceMs: entitled.TimeMs - 40},
		100,
	)
	seen := map[string]bool{}
	smallLedger := openLedgerWithRecords(t, ledgertest.GenerateRecords(2, 13), 50)
	for _, text := range [][]string{text, exportLedger(t, smallLedger, api.EvidenceFilter{}, 100)} {
		for i, line := range text {
			var fields map[string]jsontext.Value
			_ = json.Unmarshal([]byte(line), &fields)
			variant := fmt.Sprint(
				fields["kind"], fields["outcome"], fields["replayed"], fields["change"], fields["reserve"],
				fields["would_deny"], fields["omitted"] == nil, fields["checkpoint"] == nil,
			)
			if seen[variant] {
				continue
			}
			seen[variant] = true
			requireFinding := func(what, altered string) {
				changed := slices.Clone(text)
				changed[i] = altered
				if report := verifyLines(t, changed); report.Verified ||
					report.Finding.Line != i+1 && fields["kind"].String() != `"seal"` {
					t.Errorf("%s in line %d (%s): %v", what, i+1, variant, report.Finding)
				}
			}
			requireFinding("an added field", `{"extra":1,`+line[1:])
			for name, value := range fields {
				member := fmt.Sprintf("%q:%s", name, value)
				for _, other := range listAlteredValues(value) {
					if strings.TrimSpace(other) != string(value) {
						requireFinding(
							name+" as "+other, strings.Replace(line, member, fmt.Sprintf("%q:%s", name, other), 1),
						)
					}
				}
				requireFinding("a second "+name, "{"+member+","+line[1:])
				if fields["kind"].String() != `"seal"` {
					requireFinding("no "+name, strings.NewReplacer(member+",", "", ","+member, "").Replace(line))
				}
			}
		}
	}
	if len(seen) < 9 {
		t.Errorf("tested only these line variants: %v", seen)
	}
}

func TestFindingIdentifiesFirstInvalidRecord(t *testing.T) {
	records := ledgertest.GenerateRecords(3, 300)
	text := exportLedger(t, openLedgerWithRecords(t, records, 70), api.EvidenceFilter{}, 100)
	records[150].Decision.Request.CostUnits++
	records[150].Receipt = records[150].ComputeReceipt()
	forged := exportLedger(t, openLedgerWithRecords(t, records, 70), api.EvidenceFilter{}, 100)
	at, second, third := findLineIndex(text, 150), findLineIndex(text, 99)+2, findLineIndex(text, 199)+2
	ledgerEnd := findLineIndex(text, 299) + 2

	for _, c := range []struct {
		name, kind string
		position   int
		text       []string
	}{
		{"with a new receipt", audit.FindingChanged, 150, slices.Concat(text[:at], forged[at:at+1], text[at+1:])},
		{"to invalid JSON", audit.FindingChanged, 150, slices.Concat(text[:at], []string{"<html>"}, text[at+1:])},
		{"one", audit.FindingRemoved, 150, slices.Concat(text[:at], text[at+1:])},
		{"one, before a changed one", audit.FindingRemoved, 149,
			slices.Concat(text[:at-1], forged[at:at+1], text[at+1:])},
		{"the very first", audit.FindingRemoved, 0, text[1:]},
		{"a page's last", audit.FindingRemoved, 199, slices.Concat(text[:third-2], text[third-1:])},
		{"a page", audit.FindingRemoved, 100, slices.Concat(text[:second], text[third:])},
		{"a trailer", audit.FindingRemoved, 100, slices.Concat(text[:third-1], text[third:])},
		{"the first page", audit.FindingRemoved, -1, text[second:]},
		{"adjacent records", audit.FindingReordered, 150,
			slices.Concat(text[:at], text[at+1:at+2], text[at:at+1], text[at+2:])},
		{"a copy", audit.FindingAdded, 150, slices.Concat(text[:at+1], text[at:])},
		{"a forgery", audit.FindingAdded, 150, slices.Concat(text[:at], forged[at:at+1], text[at:])},
		{"a page again", audit.FindingAdded, 100, slices.Concat(text[:third], text[second:])},
		{"within a page", audit.FindingTruncated, 100,
			slices.Concat(text[:second], text[second+1:at], []string{text[at][:99]})},
		{"after a page", audit.FindingTruncated, 200, text[:third]},
		{"before the ERROR responses", audit.FindingTruncated, -1, text[:ledgerEnd]},
		{"to nothing", audit.FindingTruncated, -1, nil},
		{"by a holder of the key", audit.FindingForked, 200, slices.Concat(text[:third], forged[third:])},
	} {
		finding := verifyLines(t, c.text).Finding
		if finding == nil || finding.Kind != c.kind ||
			c.position >= 0 && (finding.Position == nil || *finding.Position != uint64(c.position)) {
			t.Errorf("%s %s: %v", c.kind, c.name, finding)
		}
	}
}

func TestTrustedCheckpointDetectsRewrittenHistory(t *testing.T) {
	records := ledgertest.GenerateRecords(4, 200)
	l := ledgertest.Open(t, ledger.Options{})
	ledgertest.AppendRecords(l, records[:150], 70)
	signed, err := l.SignCheckpoint(l.Frontier())
	requireNoError(t, err)
	trusted, err := export.VerifyCheckpoint(signed, publicKey)
	requireNoError(t, err)
	check := func(records []fsm.Record) *audit.Finding {
		text := exportLedger(t, openLedgerWithRecords(t, records, 70), api.EvidenceFilter{}, 100)
		return verifyText(t, strings.Join(text, "\n"), audit.VerifyOptions{TrustedCheckpoint: &trusted}).Finding
	}
	for _, size := range []int{150, 200} {
		if finding := check(records[:size]); finding != nil {
			t.Error(finding)
		}
	}
	if finding := check(records[:149]); finding == nil || finding.Kind != audit.FindingTruncated {
		t.Errorf("a shorter history: %v", finding)
	}
	if finding := check(ledgertest.GenerateRecords(5, 200)); finding == nil || finding.Kind != audit.FindingForked {
		t.Errorf("another history: %v", finding)
	}
}

func TestVerifyDetectsFilteredExportSignedAsUnfiltered(t *testing.T) {
	l := openLedgerWithRecords(t, ledgertest.GenerateRecords(6, 300), 150)
	text := exportLedger(t, l, api.EvidenceFilter{TenantIDSHA256: fsm.ComputeDigest("t1").String()}, 1000)
	filter := regexp.MustCompile(`,"filter":\{[^}]*\}`)
	for i, line := range text {
		var trailer api.PageTrailer
		requireNoError(t, json.Unmarshal([]byte(line), &trailer))
		if trailer.Statement == "" {
			continue
		}
		statement, _, _ := strings.Cut(trailer.Statement, "\n\n")
		var err error
		trailer.Statement, err = l.SignNote(filter.ReplaceAllString(statement, "") + "\n")
		requireNoError(t, err)
		forged, err := json.Marshal(trailer)
		requireNoError(t, err)
		text[i] = string(forged)
	}
	if finding := verifyLines(t, text).Finding; finding == nil || finding.Kind != audit.FindingRemoved {
		t.Errorf("actual %+v", finding)
	}
}

func TestFilteredExportContainsMatchesAndReportsCaveat(t *testing.T) {
	records := ledgertest.GenerateRecords(6, 2000)
	l := openLedgerWithRecords(t, records, 150)
	tenant, principal := fsm.ComputeDigest("t1"), fsm.ComputeDigest("p7")
	sinceMs, untilMs := records[800].CalendarMs, records[1500].CalendarMs
	for filter, matches := range map[api.EvidenceFilter]func(*fsm.Record) bool{
		{SinceMs: sinceMs, UntilMs: untilMs}: func(r *fsm.Record) bool {
			return sinceMs <= r.CalendarMs && r.CalendarMs < untilMs
		},
		{TenantIDSHA256: tenant.String(), PrincipalIDSHA256: principal.String()}: func(r *fsm.Record) bool {
			return r.Decision.Request.Tenant == tenant && r.Decision.Request.Principal == principal
		},
		{ReceiptSHA256: records[1234].Receipt.String()}: func(r *fsm.Record) bool { return r.Number == 1234 },
	} {
		var expected uint64
		for i := range records {
			if records[i].Change == nil && matches(&records[i]) {
				expected++
			}
		}
		text := exportLedger(t, l, filter, math.MaxInt)
		report := verifyLines(t, text)
		if !report.Verified || report.Decisions+report.Settlements != expected || expected == 0 ||
			len(report.Caveats) != 1 ||
			report.Contiguous != (filter.TenantIDSHA256 == "") {
			t.Errorf("%+v: expected %d decisions, actual %+v, %v", filter, expected, report, report.Finding)
		}
		if !strings.HasPrefix(text[0], `{"kind":"policy"`) {
			t.Errorf("%+v: the policy's envelope is not in the export", filter)
		}
	}
}

func TestReformattedExportVerifies(t *testing.T) {
	text := exportLedger(t, openLedgerWithRecords(t, ledgertest.GenerateRecords(7, 100), 70), api.EvidenceFilter{}, 60)
	var sorted []string
	for _, line := range text {
		value := jsontext.Value(line)
		requireNoError(
			t,
			value.Format(
				jsontext.ReorderRawObjects(true), jsontext.EscapeForHTML(true), jsontext.SpaceAfterColon(true),
			),
		)
		sorted = append(sorted, string(value))
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, "\ufeff", strings.Join(sorted, "\r\n\r\n"))
	requireNoError(t, w.Close())
	if report := verifyText(t, zipped.String(), audit.VerifyOptions{}); !report.Verified {
		t.Error(report.Finding)
	}
	otherKey, _, _ := ed25519.GenerateKey(nil)
	if finding := verifyText(t, zipped.String(), audit.VerifyOptions{Key: otherKey}).Finding; finding == nil ||
		!strings.Contains(finding.Detail, "not signed with this key") {
		t.Errorf("with another key: %v", finding)
	}
}

const benchmarkRecords = 50_000

func BenchmarkExport(b *testing.B) {
	l := openLedgerWithRecords(b, ledgertest.GenerateRecords(8, benchmarkRecords), math.MaxInt)
	var text []byte
	for b.Loop() {
		for from := uint64(0); from < benchmarkRecords; {
			var err error
			text, err = export.AppendPage(b.Context(), text[:0], l, api.EvidenceQuery{From: from})
			requireNoError(b, err)
			var trailer api.PageTrailer
			requireNoError(b, json.Unmarshal(text[bytes.LastIndexByte(text[:len(text)-1], '\n'):], &trailer))
			from = trailer.To
		}
	}
	b.ReportMetric(float64(b.N*benchmarkRecords)/b.Elapsed().Seconds(), "records/s")
}

func BenchmarkVerify(b *testing.B) {
	text := strings.Join(
		exportLedger(
			b, openLedgerWithRecords(b, ledgertest.GenerateRecords(8, benchmarkRecords), math.MaxInt),
			api.EvidenceFilter{}, math.MaxInt,
		),
		"\n",
	)
	b.SetBytes(int64(len(text)))
	startCPUTime := ledgertest.ReadCPUTime()
	for b.Loop() {
		if report := verifyText(b, text, audit.VerifyOptions{}); !report.Verified {
			b.Fatal(report.Finding)
		}
	}
	b.ReportMetric(float64(b.N*benchmarkRecords)/b.Elapsed().Seconds(), "records/s")
	b.ReportMetric(float64(ledgertest.ReadCPUTime()-startCPUTime)/float64(b.N*benchmarkRecords), "cpu-ns/record")
}
