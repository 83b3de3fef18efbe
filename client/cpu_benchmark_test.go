//go:build unix

package client

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

// BenchmarkCallCost reports the CPU time of a call among 256 goroutines. It includes a minimal fake node,
// whose latency is that of a commit.
func BenchmarkCallCost(b *testing.B) {
	decision, err := json.Marshal(api.Decision{Status: http.StatusOK, Verdict: Verdict{
		Outcome:             api.OutcomePass,
		Allowed:             true,
		RemainingUnits:      999_999,
		RemainingMilliunits: 999_999_000,
		DecidedAtMs:         1798910721630,
		Limit:               "base",
		Tier:                "free",
		PolicyVersion:       1,
		ReceiptSHA256:       strings.Repeat("ab", 32),
		LedgerPosition:      1_234_567,
	}})
	if err != nil {
		b.Fatal(err)
	}
	decisions := bytes.Repeat(append(decision, ','), api.MaxBatchRequests)
	var batches atomic.Int64
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, r.ContentLength)
		_, _ = io.ReadFull(r.Body, body)
		batches.Add(1)
		time.Sleep(2 * time.Millisecond)
		if r.URL.Path == api.PathConsume {
			_, _ = w.Write(decision)
			return
		}
		_, _ = io.WriteString(w, `{"decisions":[`)
		_, _ = w.Write(decisions[:bytes.Count(body[1:], []byte("{"))*(len(decision)+1)-1])
		_, _ = io.WriteString(w, `]}`)
	}))
	defer node.Close()
	c, err := New(Config{Endpoints: []string{node.URL}, Token: "secret"})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	cpuNs := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	b.SetParallelism(max(1, 256/runtime.GOMAXPROCS(0)))
	b.ReportAllocs()
	before := cpuNs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := c.Consume(
				context.Background(),
				Request{TenantID: "acme", PrincipalID: "p1234", CostUnits: 1},
			); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(cpuNs()-before)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(b.N)/float64(batches.Load()), "calls/batch")
}
