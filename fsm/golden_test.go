package fsm

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// goldenLogNames names the logs in testdata/level1, which the level 1 release wrote. They are never regenerated:
// a difference means that this build would diverge from that release, so the change must depend on View.Level.
var goldenLogNames = []string{
	"changes", "token-bucket", "leaky-bucket", "fixed-window", "sliding-log", "sliding-counter", "full-tables",
	"many-requests",
}

// goldenStep is one line of a golden log: an input, and the outputs of the level 1 release. Bytes are in hex.
type goldenStep struct {
	// Entry is the argument of Apply. If it is empty, Members is the argument of RecordMembers.
	Entry   string `json:"entry"`
	Members string `json:"members"`
	// Results is the output of AppendResults after normalizeResults.
	Results              string         `json:"results"`
	Records              []goldenRecord `json:"records"`
	HistoryDigest        string         `json:"history_digest"`
	SnapshotDigestPrefix string         `json:"snapshot_sha256_prefix"`
	// Snapshot is present in some steps only.
	Snapshot string `json:"snapshot"`
}

type goldenRecord struct {
	Receipt    string     `json:"receipt"`
	ChangeKind ChangeKind `json:"change_kind"`
	ChangeText string     `json:"change_text"`
}

func forEachGoldenLog(t *testing.T, test func(t *testing.T, steps []goldenStep)) {
	for _, name := range goldenLogNames {
		t.Run(name, func(t *testing.T) {
			compressed, err := os.ReadFile("testdata/level1/" + name + ".jsonl.gz")
			if err != nil {
				t.Fatal(err)
			}
			lines, err := gzip.NewReader(bytes.NewReader(compressed))
			if err != nil {
				t.Fatal(err)
			}
			var steps []goldenStep
			for decoder := json.NewDecoder(lines); decoder.More(); {
				var step goldenStep
				if err := decoder.Decode(&step); err != nil {
					t.Fatal(err)
				}
				steps = append(steps, step)
			}
			if len(steps) == 0 || steps[len(steps)-1].Snapshot == "" {
				t.Fatalf("the log has %d steps and does not end with a snapshot", len(steps))
			}
			test(t, steps)
		})
	}
}

func decodeGoldenHex(t *testing.T, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// normalizeResults removes what may differ between replicas: the wording of a rejection, which no node stores,
// and whether equal labels share one pointer.
func normalizeResults(results []Result) {
	labels := map[Label]*Label{}
	for i := range results {
		result := &results[i]
		if result.Status == Rejected || result.Status == Busy {
			result.Reason = ""
		}
		if result.Label == nil {
			continue
		}
		if labels[*result.Label] == nil {
			labels[*result.Label] = result.Label
		}
		result.Label = labels[*result.Label]
	}
}

// replayGoldenSteps applies steps[firstIndex:] to state and fails at the first output that differs.
func replayGoldenSteps(t *testing.T, state *State, steps []goldenStep, firstIndex int) {
	t.Helper()
	for index := firstIndex; index < len(steps); index++ {
		expected := &steps[index]
		var records []goldenRecord
		collectRecord := func(record *Record) {
			actual := goldenRecord{Receipt: record.Receipt.String()}
			if record.Change != nil {
				actual.ChangeKind, actual.ChangeText = record.Change.Kind, record.Change.Text
			}
			if recomputed := record.ComputeReceipt(); recomputed != record.Receipt {
				t.Errorf("step %d: ComputeReceipt returns %s, expected %s", index, recomputed, record.Receipt)
			}
			records = append(records, actual)
		}
		var results []Result
		var err error
		if expected.Entry == "" {
			state.RecordMembers(expected.Members, collectRecord)
		} else if results, err = state.Apply(decodeGoldenHex(t, expected.Entry), nil, collectRecord); err != nil {
			t.Fatalf("step %d: %v", index, err)
		}
		normalizeResults(results)
		if encoded := decodeGoldenHex(t, expected.Results); !bytes.Equal(AppendResults(nil, results), encoded) {
			reader := binenc.NewReader(encoded)
			t.Fatalf("step %d: results are\n%+v, expected\n%+v", index, results, ReadResults(&reader, len(results)))
		}
		if !slices.Equal(records, expected.Records) {
			t.Fatalf("step %d: records are\n%+v, expected\n%+v", index, records, expected.Records)
		}
		checkGoldenState(t, state, expected, index)
	}
}

func checkGoldenState(t *testing.T, state *State, expected *goldenStep, index int) {
	t.Helper()
	if actual := fmt.Sprintf("%016x", state.Summary().HistoryDigest); actual != expected.HistoryDigest {
		t.Fatalf("step %d: history digest is %s, expected %s", index, actual, expected.HistoryDigest)
	}
	snapshot := state.Snapshot()
	if actual := snapshot.Digest().String()[:8]; actual != expected.SnapshotDigestPrefix {
		t.Fatalf("step %d: snapshot digest starts with %s, expected %s", index, actual, expected.SnapshotDigestPrefix)
	}
	if expected.Snapshot == "" {
		return
	}
	var actual bytes.Buffer
	if err := snapshot.Save(&actual); err != nil ||
		!bytes.Equal(actual.Bytes(), decodeGoldenHex(t, expected.Snapshot)) {
		t.Fatalf("step %d: snapshot is\n%x (error %v), expected\n%s", index, actual.Bytes(), err, expected.Snapshot)
	}
}

func TestGoldenLogsReplayIdentically(t *testing.T) {
	forEachGoldenLog(t, func(t *testing.T, steps []goldenStep) { replayGoldenSteps(t, New(), steps, 0) })
}

func TestGoldenSnapshotsRestoreAndReplayIdentically(t *testing.T) {
	forEachGoldenLog(t, func(t *testing.T, steps []goldenStep) {
		for index, step := range steps {
			if step.Snapshot == "" {
				continue
			}
			state, err := Restore(bytes.NewReader(decodeGoldenHex(t, step.Snapshot)))
			if err != nil {
				t.Fatalf("restoring the snapshot of step %d: %v", index, err)
			}
			checkGoldenState(t, state, &step, index)
			replayGoldenSteps(t, state, steps, index+1)
		}
	})
}

// reencodeProposal decodes and encodes every command. It returns stored if a command is malformed.
func reencodeProposal(stored Proposal) Proposal {
	encoded := Proposal{
		Revision:           stored.Revision,
		RequiresLatestView: stored.RequiresLatestView,
		DeadlineMs:         stored.DeadlineMs,
	}
	var request Request
	var arena binenc.StringArena
	reader := binenc.NewReader(stored.commands)
	for range stored.Len() {
		if reader.Byte() == commandRequest {
			request.readFrom(&reader, &arena)
			encoded.AddRequest(&request)
		} else if change, err := readChange(&reader); err == nil {
			encoded.AddChange(change)
		}
		if reader.Err() != nil {
			return stored
		}
	}
	return encoded
}

// The level 1 release must be able to read what this build proposes.
func TestGoldenCommandsEncodeIdentically(t *testing.T) {
	forEachGoldenLog(t, func(t *testing.T, steps []goldenStep) {
		for index, step := range steps {
			if step.Entry == "" {
				continue
			}
			expected := decodeGoldenHex(t, step.Entry)
			timestamp, err := ReadEntryTimestamp(expected)
			if err != nil {
				t.Fatalf("step %d: %v", index, err)
			}
			actual := AppendEntryHeader(nil, timestamp)
			for reader := binenc.NewReader(expected[len(actual):]); reader.More(); {
				proposal := reencodeProposal(ReadProposal(&reader))
				actual = proposal.Append(actual)
			}
			if !bytes.Equal(actual, expected) {
				t.Fatalf("step %d: entry encodes as\n%x, expected\n%x", index, actual, expected)
			}
		}
	})
}

func checkConsecutiveValues[T ~uint8](t *testing.T, firstValue int, constants ...T) {
	t.Helper()
	for i, actual := range constants {
		if expected := firstValue + i; int(actual) != expected {
			t.Errorf("the %T constant with stored value %d now has value %d", actual, expected, actual)
		}
	}
}

func TestGoldenEnumValues(t *testing.T) {
	checkConsecutiveValues(t, 1, Passed, Denied, Done, Rejected, Stale, Expired, NoPolicy, TableFull, IDReused,
		CostExceedsCapacity, Unpriced, Malformed, Settled, NotReserved, Busy)
	checkConsecutiveValues(t, 1, Bootstrap, SetPolicy, SetEntitlement, AddKeys, RevokeKey, RecordMembership, Sync,
		RemoveEntitlement, BeginImport, StageImport, CommitImport, AbortImport, ListEntitlements)
	checkConsecutiveValues(t, 32, SetTokens, RotatePolicyKeys, RaiseLevel, RecordRestore)
	checkConsecutiveValues(t, 14, RevokeKeys, PurgeKeys, CheckIdempotencyKey, StoreIdempotencyKey)
	checkConsecutiveValues(t, 36, SetRecordSecret)
	checkConsecutiveValues(t, 32, TokenRevoked, DelayRequired)
	checkConsecutiveValues(t, 48, AddRestriction, RenewRestriction, LiftRestriction, ReportBackend, EndRestriction)
	checkConsecutiveValues(t, 0, Consume, Reserve, Settle, Peek)
	checkConsecutiveValues(t, 0, RuleSkipped, RulePassed, RuleDenied, RuleWouldDeny, RuleUncounted)
	checkConsecutiveValues(t, 0, policy.PerPrincipal, policy.PerTenant, policy.PerAPIKey, policy.PerSession,
		policy.PerRule, policy.PerHold)
	checkConsecutiveValues(t, 0, bucket.TokenBucket, bucket.LeakyBucket, bucket.FixedWindow, bucket.SlidingLog,
		bucket.SlidingCounter)
}

// The golden snapshots contain the keys of every table. These are the inputs from which nodes derive them.
func TestGoldenIdentifiers(t *testing.T) {
	request := Request{
		Scope:     ComputeScopeDigest("acme", "alice"),
		Principal: ComputeDigest("alice"),
		ID:        ComputeDigest("request-1"),
	}
	limit := bucket.Limit{CapacityUnits: 100, Refill: bucket.Rate{Units: 10, PeriodMs: 1000}}
	for _, test := range []struct {
		name     string
		actual   any
		expected string
	}{
		{"scope digest", request.Scope[:], "dea4eaeaeaa2ce73be2c366f5d0ea013f6752d12966a10583f32acf17d97d403"},
		{"request key", request.key(), "a5b8d39eb4d8d4342fcb86199c009701"},
		{"caller key", request.CallerKey(), "9791d31caa4b9d486646afec35bb238e"},
		{"tenant entitlement key", deriveSubjectKey("acme", ""), "822b33ad87c148a0a20a5ba7cd5ebcaa"},
		{"principal entitlement key", deriveSubjectKey("acme", "alice"), "dea4eaeaeaa2ce73be2c366f5d0ea013"},
		{"limit definition id", newLimitDefinition("base", policy.PerPrincipal, limit).id, "ad8bfcca42864a39"},
	} {
		if actual := fmt.Sprintf("%x", test.actual); actual != test.expected {
			t.Errorf("%s is %s, expected %s", test.name, actual, test.expected)
		}
	}
}
