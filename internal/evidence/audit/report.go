package audit

import (
	"fmt"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// Values of Finding.Kind.
const (
	FindingChanged   = "changed"
	FindingRemoved   = "removed"
	FindingReordered = "reordered"
	FindingAdded     = "added"
	FindingTruncated = "cut_off"
	// FindingInvalidTrailer means that a page trailer is unreadable, modified or not signed with the key.
	FindingInvalidTrailer = "bad_seal"
	// FindingMissing means that no node stored some records at the time of the export.
	FindingMissing = "missing"
	// FindingForked means that two signed histories contradict each other.
	FindingForked = "forked"
)

// Finding is the first problem that Verify detected in an export.
type Finding struct {
	Kind string `json:"kind"`
	File string `json:"file"`
	Line int    `json:"line"`
	// Log is "ledger" or "errors/NODE", and Position is the record's position in that log. Both are omitted if
	// the finding is not about one record.
	Log      string  `json:"log,omitzero"`
	Position *uint64 `json:"position,omitzero"`
	Detail   string  `json:"detail"`
}

func (f *Finding) Error() string { return fmt.Sprintf("%s, line %d: %s", f.File, f.Line, f.Detail) }

// Report is the result of Verify. If Finding is set, the other fields cover the pages before the finding.
type Report struct {
	Verified bool     `json:"verified"`
	Finding  *Finding `json:"finding,omitzero"`

	Origin      string             `json:"origin"`
	Filter      api.EvidenceFilter `json:"filter"`
	Decisions   uint64             `json:"decisions"`
	Settlements uint64             `json:"settlements"`
	Changes     uint64             `json:"changes"`
	Errors      uint64             `json:"errors"`
	// DroppedErrors is the number of ERROR responses that a node counted but did not store.
	DroppedErrors uint64 `json:"dropped_errors"`
	// PrunedDenials counts the denials and repeats that a node pruned for size, between
	// PrunedFromMs and PrunedToMs. With a filter, it counts those that may have matched.
	PrunedDenials uint64 `json:"pruned_denials"`
	PrunedFromMs  int64  `json:"pruned_from_ms,omitzero"`
	PrunedToMs    int64  `json:"pruned_to_ms,omitzero"`
	// UnconfirmedPrunedDenials counts the pruned records that are attested as denials or repeats only by the
	// node's signature.
	UnconfirmedPrunedDenials uint64 `json:"unconfirmed_pruned_denials,omitzero"`
	// Positions is the range from the first exported ledger record to the last. Contiguous is true if the
	// export contains every record in that range.
	Positions  api.Range `json:"positions"`
	Contiguous bool      `json:"unbroken"`
	// Checkpoint is the signed checkpoint of the largest tree in the export.
	Checkpoint string `json:"checkpoint"`
	// CoversFromMs and CoversToMs are the time range that the export covers. CoversFromMs is zero if the
	// export starts at cluster bootstrap.
	CoversFromMs int64 `json:"covers_from_ms"`
	CoversToMs   int64 `json:"covers_to_ms"`
	// Caveats describe what the export does not prove.
	Caveats []string `json:"limits"`
}

// DescribePruned returns a sentence about PrunedDenials, or "" if there are none.
func (r *Report) DescribePruned() string {
	if r.PrunedDenials == 0 {
		return ""
	}
	count := fmt.Sprint(r.PrunedDenials)
	if r.Filter != (api.EvidenceFilter{}) {
		count = "Up to " + count
	}
	return fmt.Sprintf("%s denials and repeats from %s to %s were pruned for size.",
		count, FormatTime(r.PrunedFromMs), FormatTime(r.PrunedToMs))
}

// FiltersByIdentity reports whether f has a condition other than the time range.
func FiltersByIdentity(f api.EvidenceFilter) bool {
	return f != api.EvidenceFilter{SinceMs: f.SinceMs, UntilMs: f.UntilMs}
}

// FormatTime formats a Unix time in milliseconds as RFC 3339 in UTC.
func FormatTime(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z") }

// formatLogName returns "ledger", or "errors/NODE" for the error log of node.
func formatLogName(log, node string) string {
	if log == api.LogErrors {
		return log + "/" + node
	}
	return api.LogLedger
}

// parseErrorLogName is the inverse of formatLogName for an error log.
func parseErrorLogName(log string) (node string, isErrorLog bool) {
	return strings.CutPrefix(log, api.LogErrors+"/")
}
