package ledger_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// appendPasses appends count decisions for random principals, 500 per millisecond. Their receipts are invalid,
// so they cannot be read back.
func appendPasses(l *ledger.Ledger, principals uint64, count int) {
	nowMs := time.Now().UnixMilli()
	record := fsm.Record{
		Decision: ledgertest.NewPassDecision("t", "p", "r", &fsm.Label{Tier: "free", Limit: "requests"}, nowMs),
	}
	request, random := &record.Decision.Request, rand.NewPCG(1, 2)
	for i := range count {
		principal := random.Uint64() % principals
		binary.LittleEndian.PutUint64(request.Scope[:], principal)
		binary.LittleEndian.PutUint64(request.Principal[:], principal)
		record.Number, record.ClusterMs, record.CalendarMs = uint64(i), nowMs+int64(i/500), nowMs+int64(i/500)
		l.Append(&record)
	}
}

func TestDecisionUsesAtMost100Bytes(t *testing.T) {
	const count = 100_000
	l := ledgertest.Open(t, ledger.Options{})
	appendPasses(l, 10_000, count)
	l.CreateResumePoint()
	if size := l.Status().Bytes / count; size > 100 {
		t.Errorf("%d bytes per decision, expected at most 100", size)
	}
}

// BenchmarkAppend also reports the CPU time of the process, which includes the background writes and syncs.
func BenchmarkAppend(b *testing.B) {
	for _, principals := range []uint64{10_000, 100_000, 5_000_000} {
		b.Run(fmt.Sprint(principals, " principals"), func(b *testing.B) {
			l := ledgertest.Open(b, ledger.Options{})
			b.ReportAllocs()
			b.ResetTimer()
			before := ledgertest.ReadCPUTime()
			appendPasses(l, principals, b.N)
			l.CreateResumePoint()
			requireNoError(b, l.Sync())
			b.ReportMetric(float64(ledgertest.ReadCPUTime()-before)/float64(b.N), "cpu-ns/op")
			b.ReportMetric(float64(l.Status().Bytes)/float64(b.N), "disk-B/op")
		})
	}
}
