package fsm

import (
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Status is the outcome of a command. Only Passed and Settled change a balance, and only if
// the result is not Replayed. The values are sent between nodes and are never reused.
type Status uint8

// The statuses.
const (
	// Passed means that every enforced limit allowed the request.
	Passed Status = 1
	// Denied means that the limit in Label denied the request.
	Denied Status = 2
	// Done means that a change is in effect, or that a query succeeded.
	Done Status = 3
	// Rejected means that the command was not applied. Reason says why.
	Rejected Status = 4
	// Stale means that the command was derived from a View that is no longer valid.
	Stale Status = 5
	// Expired means that the command was committed after its proposal's deadline.
	Expired Status = 6
	// NoPolicy means that no policy has been applied yet.
	NoPolicy Status = 7
	// TableFull means that the caller has no capacity in the table that Reason names.
	TableFull Status = 8
	// IDReused means that the request ID or idempotency key is cached with different contents.
	IDReused Status = 9
	// CostExceedsCapacity means that the cost is above the capacity of the limit in Label.
	CostExceedsCapacity Status = 10
	// Unpriced means that the request has no cost and is not a retry.
	Unpriced Status = 11
	// Malformed means that the command contains an invalid value.
	Malformed Status = 12
	// Settled means that the reservation is settled at the given cost.
	Settled Status = 13
	// NotReserved means that a settlement has no matching reservation.
	NotReserved Status = 14
	// Busy means that the change was not applied, but can be retried shortly.
	Busy Status = 15
	// TokenRevoked means that the change was not applied because its token is no longer valid.
	TokenRevoked Status = 32
	// DelayRequired means that a request with FieldNoDelay would be allowed only after a
	// delay, which RetryAfterMs reports. The request is neither charged nor recorded.
	DelayRequired Status = 33
)

// Verdict is the outcome of a decision. A retry receives the same Verdict.
type Verdict struct {
	Allowed        bool
	DecidedAtMs    int64
	RemainingMilli int64
	RetryAfterMs   int64
	// DelayMs is how long after DecidedAtMs an allowed request must wait before it proceeds.
	DelayMs int64
	Label   *Label
}

// waitMs returns DelayMs for an allowed request and RetryAfterMs for a denied one. The other field
// is always zero.
func (v *Verdict) waitMs() int64 { return v.RetryAfterMs + v.DelayMs }

func (v *Verdict) setWaitMs(ms int64) {
	if v.Allowed {
		v.DelayMs = ms
	} else {
		v.RetryAfterMs = ms
	}
}

// Result is the outcome of one command.
type Result struct {
	Status   Status
	Replayed bool
	// FullInSeconds is the time from an allowed request until its binding limit is full again.
	FullInSeconds uint32
	// Verdict is set for Passed and Denied. DecidedAtMs is set for every status.
	Verdict
	Reason string
	// Number and Receipt identify the record that the command emitted. Receipt is zero if it emitted
	// none.
	Number  uint64
	Receipt Digest
	// payload holds command-specific output in its wire encoding, which has no type tag. The submitter
	// of the command decodes it with the matching method: RuleOutcomes, Settlement, Balances,
	// Entitlements or KeyReport.
	payload string
}

// AppendResults encodes results for the node that forwarded their commands.
func AppendResults(buf []byte, results []Result) []byte {
	// Each label is encoded in full at its first use, and by index afterwards. Index 0 means no label.
	labels := []*Label{nil}
	buf = binenc.AppendCount(buf, len(results))
	for i := range results {
		result := &results[i]
		buf = binenc.AppendBool(append(buf, byte(result.Status)), result.Replayed)
		buf = binenc.AppendInt(buf, result.DecidedAtMs)
		buf = binenc.AppendInt(buf, result.RemainingMilli)
		buf = binenc.AppendInt(buf, result.waitMs())
		buf = binenc.AppendUint(buf, uint64(result.FullInSeconds))
		buf = binenc.AppendBytes(binenc.AppendBytes(buf, result.Reason), result.payload)
		buf = append(binenc.AppendUint(buf, result.Number), result.Receipt[:]...)
		if index := slices.Index(labels, result.Label); index >= 0 {
			buf = binenc.AppendCount(buf, index)
			continue
		}
		buf = result.Label.Append(binenc.AppendCount(buf, len(labels)))
		labels = append(labels, result.Label)
	}
	return buf
}

// ReadResults decodes the output of AppendResults. It fails r unless there are exactly count
// results.
func ReadResults(r *binenc.Reader, count int) []Result {
	labels := []*Label{nil}
	r.Require(r.Count() == count)
	results := make([]Result, count)
	for i := range results {
		result := &results[i]
		result.Status, result.Replayed = Status(r.Byte()), r.Bool()
		result.Allowed = result.Status == Passed
		result.DecidedAtMs, result.RemainingMilli = r.Int(), r.Int()
		result.setWaitMs(r.Int())
		result.FullInSeconds = uint32(r.Uint())
		result.Reason = r.Text()
		result.payload = r.Text()
		result.Number = r.Uint()
		r.ReadFull(result.Receipt[:])
		if result.Label = readInternedLabel(r, &labels); r.Err() != nil {
			return nil
		}
	}
	return results
}
