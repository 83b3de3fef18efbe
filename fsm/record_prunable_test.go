package fsm_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
)

func TestAllowedRecordCountsPrecedingDenialsAndReplays(t *testing.T) {
	for _, test := range []struct {
		level                 uint64
		denialCount, expected int64
	}{{1, 3, 0}, {2, 3, 4}, {2, 1500, 1501}} {
		r := newReplicaAtLevel(t, test.level)
		r.mustChange(r.newPolicyChange(formatTier("name: base, capacity: 1, refill: 1/1h")))
		first := r.nextRequest("flooder", 1)
		r.apply(proposeRequests(first, first))
		for range test.denialCount {
			r.expectStatus(r.nextRequest("flooder", 1), fsm.Denied)
		}
		r.restart()
		r.apply(proposeRequests(r.nextRequest("a", 1), r.nextRequest("b", 1)))
		counting, next := r.records[len(r.records)-2], r.records[len(r.records)-1]
		if actual, _ := counting.Decision.Fields.GetInt(fsm.FieldPrecedingDenials); actual != test.expected {
			t.Errorf("level %d: expected %d preceding denials, actual %d", test.level, test.expected, actual)
		}
		if next.Decision.Fields != "" {
			t.Errorf("level %d: the second consecutive allowed record has the fields %q", test.level,
				next.Decision.Fields)
		}
	}
}
