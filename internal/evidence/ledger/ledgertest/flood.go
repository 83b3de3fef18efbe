package ledgertest

import (
	"fmt"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
)

// GenerateFlood returns a policy record followed by decisions, one millisecond apart and ending before now.
// Position 1 and every passInterval-th position after it is a PASS of the tenant "victim". The others are
// denials of the tenant "flooder", or repeats of the first PASS. The decision at position n has the request ID
// "r-n".
func GenerateFlood(recordCount, passInterval int) []fsm.Record {
	records := make([]fsm.Record, recordCount)
	startMs := time.Now().UnixMilli() - int64(recordCount)
	label := &fsm.Label{IdempotencyWindowMs: 200, Tier: "free", Limit: "base", CapacityUnits: 100, FullRefillMs: 1000}
	for i := range records {
		record, id := &records[i], fmt.Sprint("r-", i)
		*record = fsm.Record{Number: uint64(i), ClusterMs: startMs + int64(i), CalendarMs: startMs + int64(i)}
		switch {
		case i == 0:
			record.Change = &fsm.ChangeRecord{Kind: fsm.SetPolicy, Token: "admin", Text: "{}"}
			label.Policy = fsm.PolicyRef{Version: 1, SHA256: fsm.ComputeDigest("{}"), Receipt: record.ComputeReceipt()}
		case (i-1)%passInterval == 0:
			record.Decision = NewPassDecision("victim", "p", id, label, record.ClusterMs)
			if i > 1 && passInterval > 1 {
				record.Decision.Fields = fsm.Fields("").WithInt(fsm.FieldPrecedingDenials, int64(passInterval-1))
			}
		case i%3 == 0:
			first := &records[1].Decision
			record.Decision = fsm.Decision{Request: first.Request, Verdict: first.Verdict, Replayed: true, ReplayOf: 1}
		default:
			record.Decision = NewPassDecision("flooder", "p", id, label, record.ClusterMs)
			record.Decision.Verdict.Allowed, record.Decision.Verdict.RetryAfterMs = false, 1000
		}
		record.Receipt = record.ComputeReceipt()
	}
	return records
}
