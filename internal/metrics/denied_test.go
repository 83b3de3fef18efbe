package metrics

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/admission"
)

func TestFewDenialsAreExactAndExpireAfterOneMinute(t *testing.T) {
	m, now := New(), time.Now()
	for range 30 {
		m.deniedCallers.startSecond(now)
		m.ObserveDecisions([]admission.Decision{
			newVerdict("a", baseLabel, false), newVerdict("c", baseLabel, true),
			newVerdict("b", baseLabel, false), newVerdict("b", baseLabel, false),
		}, 0)
		now = now.Add(time.Second)
	}
	mostDenied, estimated := m.deniedCallers.listMostDenied(5)
	if estimated || len(mostDenied) != 2 || mostDenied[0].PrincipalID != "b" || mostDenied[0].Count != 60 ||
		mostDenied[1].Count != 30 || mostDenied[1].Limit != "base" {
		t.Fatalf("actual %+v, estimated %v", mostDenied, estimated)
	}
	m.deniedCallers.startSecond(now.Add(windowCount * windowDuration))
	if mostDenied, _ := m.deniedCallers.listMostDenied(5); len(mostDenied) != 0 {
		t.Errorf("actual %+v, expected no callers", mostDenied)
	}
}

func TestHeavyCallersAreFoundInBoundedMemory(t *testing.T) {
	const secondCount, batchCount, batchSize = 20, 200, 64
	m, now, decisions := New(), time.Now(), make([]admission.Decision, batchSize)
	for second := range secondCount {
		m.deniedCallers.startSecond(now.Add(time.Duration(second) * time.Second))
		for batch := range batchCount {
			for i := range decisions {
				// The heavy callers have fixed indexes, which would bias a fixed sampling interval.
				principal := fmt.Sprint(second, "-", batch, "-", i)
				if i%4 == 1 {
					principal = "quarter"
				} else if i%16 == 2 {
					principal = "sixteenth"
				}
				decisions[i] = newVerdict(principal, baseLabel, false)
			}
			m.ObserveDecisions(decisions, 0)
		}
		keyCount, sampleCount := len(m.deniedCallers.windows[0].counters), m.deniedCallers.sampleCount
		if keyCount > maxKeysPerWindow || sampleCount > batchCount*batchSize/4 {
			t.Fatalf("%d keys are stored after %d samples in one second", keyCount, sampleCount)
		}
	}
	mostDenied, estimated := m.deniedCallers.listMostDenied(2)
	for i, divisor := range []uint64{4, 16} {
		// The margin is more than eight standard deviations of the sampling.
		expected := secondCount * batchCount * batchSize / divisor
		if !estimated || mostDenied[i].Count < expected*3/4 || mostDenied[i].Count > expected*5/4 {
			t.Errorf("rank %d: actual %+v, expected about %d, estimated", i+1, mostDenied[i], expected)
		}
	}
}
