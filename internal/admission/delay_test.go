package admission

import (
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestReplayWaitsForRemainingDelay(t *testing.T) {
	result := &fsm.Result{Verdict: fsm.Verdict{DecidedAtMs: 1000, DelayMs: 6000}}
	if actual := computeRemainingDelayMs(result, 5000); actual != 6000 {
		t.Errorf("original verdict: actual delay %d ms, expected 6000", actual)
	}
	result.Replayed = true
	for nowMs, expected := range map[int64]int64{900: 6000, 5000: 2000, 9000: 0} {
		if actual := computeRemainingDelayMs(result, nowMs); actual != expected {
			t.Errorf("replay at %d: actual delay %d ms, expected %d", nowMs, actual, expected)
		}
	}
}
