package runbook

import (
	"archive/zip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// The archives that the level 1 release wrote. Each holds contentsFile, backupFile and the data directory "data",
// with a snapshot, a log tail and a ledger.
const (
	basicArchivePath = "testdata/format-1.zip"
	// fullArchivePath uses every algorithm, rules, restrictions, reservations, imports and key rotation both before
	// and after its snapshot. It also holds exchangesFile, two exports and their ledger.pub.
	fullArchivePath = "testdata/level-1.zip"

	contentsFile  = "contents.json"
	backupFile    = "saved.backup"
	exchangesFile = "exchanges.json"
)

// archiveContents has the responses that callers received from the build that wrote an archive.
type archiveContents struct {
	ClusterID     string            `json:"ClusterID"`
	PolicyVersion int64             `json:"PolicyVersion"`
	Decisions     []decision        `json:"Decisions"`
	SpentUnits    map[string]int64  `json:"SpentUnits"`
	Tiers         map[string]string `json:"Tiers"`
	Keys          []api.Key         `json:"Keys"`
	Receipts      []string          `json:"Receipts"`
}

type decision struct {
	Request client.Request `json:"Request"`
	Verdict client.Verdict `json:"Verdict"`
}

// httpExchange is a request, and the response of the level 1 release after it restored the archive's backup.
type httpExchange struct {
	Method  string            `json:"method"`
	Path    string            `json:"path"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
	Status  int               `json:"status"`
	// Response has only the JSON members that do not depend on the time of the request.
	Response any `json:"response"`
}

func archiveToken(role string) string { return "archived-" + role }

// unpackArchive returns the directory that holds an archive's files, and their expected contents.
func unpackArchive(t *testing.T, archive string) (dir string, expected archiveContents) {
	t.Helper()
	files, err := zip.OpenReader(archive)
	requireNoError(t, err)
	defer files.Close()
	dir = t.TempDir()
	requireNoError(t, os.CopyFS(dir, files))
	requireNoError(t, json.Unmarshal(readFile(t, filepath.Join(dir, contentsFile)), &expected))
	return dir, expected
}

// checkExchanges repeats stored request ids, which pins their fingerprints, settles open reservations, and reads
// balances and rule counters.
func checkExchanges(s *deployment, directory string) {
	t := s.t
	var exchanges []httpExchange
	requireNoError(t, json.Unmarshal(readFile(t, filepath.Join(directory, exchangesFile)), &exchanges))
	adminToken, err := s.Directory().ReadAdminToken()
	requireNoError(t, err)
	for _, expected := range exchanges {
		request, err := http.NewRequestWithContext(clustertest.NewContext(t), expected.Method,
			s.Node("n1").URL+expected.Path, strings.NewReader(expected.Body))
		requireNoError(t, err)
		if expected.Path != api.PathGate {
			request.Header.Set("Authorization", "Bearer "+adminToken)
			request.Header.Set("Content-Type", "application/json")
		}
		for name, value := range expected.Headers {
			request.Header.Set(name, value)
		}
		response, err := http.DefaultClient.Do(request)
		requireNoError(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		requireNoError(t, err)
		var actual any
		if expected.Response != nil {
			requireNoError(t, json.Unmarshal(body, &actual))
		}
		if response.StatusCode != expected.Status || !containsJSON(actual, expected.Response) {
			t.Errorf("%s %s: received %d %s, expected %d %v",
				expected.Path, expected.Body, response.StatusCode, body, expected.Status, expected.Response)
		}
	}
}

// containsJSON reports whether actual equals expected, apart from additional object members.
func containsJSON(actual, expected any) bool {
	switch expected := expected.(type) {
	case map[string]any:
		members, _ := actual.(map[string]any)
		for name, value := range expected {
			if !containsJSON(members[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := actual.([]any)
		return slices.EqualFunc(items, expected, containsJSON)
	default:
		return actual == expected
	}
}

func TestStoredExportsVerifyAndAreReproduced(t *testing.T) {
	t.Parallel()
	directory, expected := unpackArchive(t, fullArchivePath)
	s := deployArchive(t, directory, expected)
	for name, decisionCount := range map[string]int{"export.jsonl": 54, "export-tenant.jsonl": 4} {
		report := runJSON[audit.Report](s, "evidence", "verify", filepath.Join(directory, name),
			"--key", filepath.Join(directory, "ledger.pub"))
		if !report.Verified || int(report.Decisions) != decisionCount {
			t.Errorf("%s: expected %d verified decisions: %+v", name, decisionCount, report)
		}
	}

	s.startCluster(localcluster.Options{ServeFlags: []string{"--evidence-max-age", "36500d"}})
	storedLines := strings.Split(string(readFile(t, filepath.Join(directory, "export.jsonl"))), "\n")
	actualLines := strings.Split(s.runCommand("evidence", "export"), "\n")
	for position := range expected.Receipts {
		if actualLines[position] != storedLines[position] {
			t.Fatalf("record %d is exported as\n%s, expected\n%s",
				position, actualLines[position], storedLines[position])
		}
	}
}

func listKeys(t *testing.T, admin *client.Client) (keys []api.Key) {
	for key, err := range admin.Keys(t.Context(), "") {
		requireNoError(t, err)
		keys = append(keys, key)
	}
	return keys
}

func listReceipts(t *testing.T, admin *client.Client) (receiptDigests []string) {
	for record, err := range admin.Ledgers()[0].Records(t.Context(), client.EvidenceQuery{Log: api.LogLedger}) {
		requireNoError(t, err)
		receiptDigests = append(receiptDigests, record.ReceiptSHA256)
	}
	return receiptDigests
}
