package audit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// startEvidenceServer serves the evidence API for l, and calls onRequest before it handles each request.
func startEvidenceServer(t *testing.T, l *ledger.Ledger, onRequest func(*http.Request)) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		onRequest(r)
		switch r.URL.Path {
		case api.PathEvidence:
			described, _ := export.DescribeLedger(l)
			_ = json.MarshalWrite(w, described)
		case api.PathEvidencePages:
			var query api.EvidenceQuery
			_ = json.UnmarshalRead(r.Body, &query)
			text, _ := export.AppendPage(r.Context(), nil, l, query)
			_, _ = w.Write(text)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// followUntil appends to the archive at path until the first ledger receives a request for which shouldStop is
// true.
func followUntil(t *testing.T, path string, shouldStop func(*http.Request) bool, ledgers ...*ledger.Ledger) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var urls []string
	for _, l := range ledgers {
		urls = append(urls, startEvidenceServer(t, l, func(r *http.Request) {
			if l == ledgers[0] && shouldStop(r) {
				cancel()
			}
		}))
	}
	admin, err := client.New(client.Config{Endpoints: urls, Token: "admin"})
	requireNoError(t, err)
	defer admin.Close()
	requireNoError(t, (&audit.Exporter{Ledgers: admin.Ledgers()}).Follow(ctx, path, "archive"))
}

// isProgressUpdate reports whether r updates a follower's position, which first happens after one page.
func isProgressUpdate(r *http.Request) bool { return r.Method == http.MethodPut }

// newCaughtUpDetector returns a predicate that is true for the second status request, which a follower sends
// after it has caught up.
func newCaughtUpDetector() func(*http.Request) bool {
	var statusRequestCount atomic.Int32
	return func(r *http.Request) bool { return r.URL.Path == api.PathEvidence && statusRequestCount.Add(1) == 2 }
}

// readArchivePages returns the text of each page of an archive.
func readArchivePages(t *testing.T, path string) (pages []string) {
	text, err := os.ReadFile(path)
	requireNoError(t, err)
	var current string
	for line := range strings.Lines(string(text)) {
		current += line
		if strings.HasPrefix(line, `{"kind":"seal"`) {
			pages, current = append(pages, current), ""
		}
	}
	return pages
}

func TestArchiveWithoutErrorLogVerifiesWithCaveat(t *testing.T) {
	t.Parallel()
	records, path := ledgertest.GenerateRecords(9, 40), filepath.Join(t.TempDir(), "archive")
	n1, n2 := openLedgerWithRecords(t, records[:20], 20), ledgertest.Open(t, ledger.Options{Node: "n2"})
	requireCaveat := func(expectedPageCount int) {
		t.Helper()
		pages := readArchivePages(t, path)
		report := verifyText(t, strings.Join(pages, ""), audit.VerifyOptions{})
		if len(pages) != expectedPageCount || !report.Verified ||
			!strings.Contains(fmt.Sprint(report.Caveats), "It does not contain the ERROR responses of n1") {
			t.Errorf("%d pages: %+v, %v", len(pages), report, report.Finding)
		}
	}
	followUntil(t, path, isProgressUpdate, n1, n2)
	requireCaveat(1)

	ledgertest.AppendRecords(n2, records, 20)
	requireNoError(t, n2.Sync())
	followUntil(t, path, newCaughtUpDetector(), n2)
	requireCaveat(3)
}

func TestVerifyDetectsPageRemovedFromArchive(t *testing.T) {
	t.Parallel()
	records, path := ledgertest.GenerateRecords(10, 60), filepath.Join(t.TempDir(), "archive")
	l := ledgertest.Open(t, ledger.Options{Node: "n1"})
	for round, errors := range []int{1, 1, 0} {
		ledgertest.AppendRecords(l, records[20*round:][:20], 20)
		if errors > 0 {
			l.RecordErrors(errors, func() ledger.ErrorRecord { return ledger.ErrorRecord{Type: api.ProblemNoQuorum} })
		}
		requireNoError(t, l.Sync())
		followUntil(t, path, newCaughtUpDetector(), l)
	}
	// Ledger pages and error log pages alternate.
	pages := readArchivePages(t, path)
	if report := verifyLines(t, pages); len(pages) != 5 || !report.Verified || report.Errors != 2 {
		t.Fatalf("%d pages: %+v, %v", len(pages), report, report.Finding)
	}
	for _, removed := range [][]int{{0}, {1}, {2}, {3}, {1, 3}} {
		var rest []string
		for i, text := range pages {
			if !slices.Contains(removed, i) {
				rest = append(rest, text)
			}
		}
		if finding := verifyLines(t, rest).Finding; finding == nil || finding.Kind != audit.FindingRemoved {
			t.Errorf("without pages %v: %v", removed, finding)
		}
	}
	if report := verifyText(t, pages[4], audit.VerifyOptions{AllowPartial: true}); !report.Verified {
		t.Errorf("the last page with AllowPartial: %v", report.Finding)
	}
}
