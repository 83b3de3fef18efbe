package reconcile

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// BenchmarkRun reconciles enough requests, each with a PASS, that the sort uses temporary files.
func BenchmarkRun(b *testing.B) {
	const requestCount = 500_000
	const lineFormat = `{"time":%d,"request_id":"r%d","upstream":"a","method":"POST","path":"/v1/chat"}` + "\n"
	readEvidence := func(_ context.Context, _, _ int64, visit func(*export.Line, string) error) (*audit.Report, error) {
		line := export.Line{Kind: api.KindDecision, Record: fsm.Record{CalendarMs: startMs}}
		line.Record.Decision.Verdict.Allowed = true
		for i := range requestCount {
			line.Record.Decision.Request.ID = fsm.ComputeDigest(fmt.Sprint("r", i))
			if err := visit(&line, ""); err != nil {
				return nil, err
			}
		}
		return &audit.Report{}, nil
	}
	startCPUTime := ledgertest.ReadCPUTime()
	for b.Loop() {
		reader, writer := io.Pipe()
		go func() {
			buffered := bufio.NewWriter(writer)
			for i := range requestCount {
				fmt.Fprintf(buffered, lineFormat, startMs/1000, i)
			}
			writer.CloseWithError(buffered.Flush())
		}()
		options := Options{Logs: []lines.Input{{Reader: reader}}, Evidence: readEvidence, TempDir: b.TempDir()}
		if summary, err := Run(b.Context(), options, nil); err != nil || summary.Admitted != requestCount {
			b.Fatalf("summary %+v, error %v; expected %d admitted requests", summary, err, requestCount)
		}
	}
	b.ReportMetric(float64(ledgertest.ReadCPUTime()-startCPUTime)/float64(b.N*requestCount), "cpu-ns/request")
}
