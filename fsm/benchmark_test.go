package fsm_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func BenchmarkApply(b *testing.B) { benchmarkApply(b, "refill: 1000/s", 0) }

func BenchmarkAlgorithms(b *testing.B) {
	b.Run("leaky_bucket", func(b *testing.B) { benchmarkApply(b, "algorithm: leaky_bucket, refill: 1000/s", 0) })
	for _, name := range []string{"fixed_window", "sliding_log", "sliding_counter"} {
		b.Run(name, func(b *testing.B) { benchmarkApply(b, "window: 5s, algorithm: "+name, 0) })
	}
}

func BenchmarkApplyWithMillionEntitlements(b *testing.B) {
	benchmarkApply(b, "refill: 1000/s", 1_000_000)
}

func BenchmarkApplyWithRule(b *testing.B) { benchmarkApply(b, "refill: 1000/s", 0, "everybody") }

func benchmarkApply(b *testing.B, limit string, entitlements int, rules ...string) {
	const batch = 1000
	r := newReplicaWithPolicy(b, "idempotency_window: 5s\n"+formatTier("name: base, capacity: 1000000000, "+limit))
	for _, rule := range rules {
		r.mustChange(newRestrictionChange(rule, "match: {}, limit: {capacity: 10000000, "+limit+"}", 3_600_000))
	}
	r.importNumbered("i", entitlements, "free")
	b.ResetTimer()
	var results []fsm.Result
	for done := 0; done < b.N; done += batch {
		b.StopTimer()
		p := newProposal()
		for range batch {
			request := r.nextRequest(fmt.Sprint(r.nextID*7919%10_000), 100)
			if len(rules) > 0 {
				request = withRuleMatches(request, request.Scope.String(), rules...)
			}
			p.AddRequest(&request)
		}
		r.nowMs += 4
		entry := encodeEntry(r.nowMs, p)
		b.StartTimer()
		results, _ = r.state.Apply(entry, results[:0], func(*fsm.Record) {})
	}
}

// One operation is one second of an idle cluster with a million buckets.
func BenchmarkSweep(b *testing.B) {
	r := newReplicaWithPolicy(b, "idempotency_window: 1s\n"+formatTier(formatBaseLimit(1e9)))
	r.sendFlood(1_000_000, func(id int) string { return fmt.Sprint(id) })
	r.advanceTime(3000)
	for b.Loop() {
		r.advanceTime(1000)
	}
}

// One operation restores one bucket and one cached decision.
func BenchmarkRestore(b *testing.B) {
	r := newReplicaWithPolicy(b, "idempotency_window: 1h\n"+formatTier(formatBaseLimit(1e9)))
	r.sendFlood(b.N, func(id int) string { return fmt.Sprint(id) })
	snapshot := saveSnapshot(b, r.state.Snapshot())
	b.ResetTimer()
	if _, err := fsm.Restore(bytes.NewReader(snapshot)); err != nil {
		b.Fatal(err)
	}
}
