package fsm_test

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/match"
)

const (
	hourMs        = int64(time.Hour / time.Millisecond)
	parisDayLimit = "algorithm: fixed_window, capacity: 1, window: day, zone: Europe/Paris"
)

// attachParisTable gives change a table for Europe/Paris that contradicts every real database.
func attachParisTable(change fsm.Change, offsetHours int64) fsm.Change {
	zone := &bucket.Zone{InitialOffsetMs: offsetHours * hourMs}
	tables := policy.AppendZone(binenc.AppendBytes(nil, "Europe/Paris"), zone)
	change.Fields = change.Fields.WithZoneTables(policy.ZoneTables(tables))
	return change
}

// A replica starts at 08:00 UTC.
func TestWindowsFollowTheReplicatedZoneTable(t *testing.T) {
	r := newReplica(t)
	text := formatTier("name: base, " + parisDayLimit)
	if result := r.submitChange(r.newPolicyChange(text)); !strings.Contains(result.Reason, "no offset table") {
		t.Fatalf("a policy without its table: %+v", result)
	}
	change := attachParisTable(r.newPolicyChange(text), 10)
	r.mustChange(change)
	if actual := r.records[len(r.records)-1].Change.Fields; actual.ZoneTables() != change.Fields.ZoneTables() {
		t.Errorf("the record has fields %q", actual)
	}
	expectWait := func(principal string, expectedHours int64) {
		t.Helper()
		digest := r.state.Snapshot().Digest()
		if r.restart(); r.state.Snapshot().Digest() != digest {
			t.Fatal("the restored state has another digest")
		}
		actual := r.expectStatus(r.nextRequest(principal, 1), fsm.Denied).RetryAfterMs
		if actual != expectedHours*hourMs {
			t.Errorf("%s: actual wait %d ms, expected %d h", principal, actual, expectedHours)
		}
	}
	r.expectStatus(r.nextRequest("before", 1), fsm.Passed)
	expectWait("before", 6)

	r.mustChange(attachParisTable(r.newPolicyChange(text), 12))
	r.expectStatus(r.nextRequest("after", 1), fsm.Passed)
	expectWait("after", 4)
	expectWait("before", 6)
	r.mustChange(r.newPolicyChange(strings.Replace(text, "Europe/Paris", "UTC", 1)))
	expectWait("before", 16)
}

func TestRestrictionsFollowTheReplicatedZoneTable(t *testing.T) {
	r := newReplicaWithPolicy(t, formatTier(formatBaseLimit(100)))
	fields := `match: {time_of_day: {from: "18:00", to: "19:00", zone: Europe/Paris}}, limit: {` + parisDayLimit + "}"
	r.mustChange(attachParisTable(newRestrictionChange("evening", fields, 24*hourMs), 10))
	r.restart()
	r.expectRuleStatus("u", "key", fsm.Passed, "evening")
	if actual := r.expectRuleStatus("u", "key", fsm.Denied, "evening").RetryAfterMs; actual != 6*hourMs {
		t.Errorf("actual wait %d ms, expected 6 h", actual)
	}
	for calendarMs, expectedCount := range map[int64]int{r.nowMs - 1: 0, r.nowMs: 1, r.nowMs + hourMs: 0} {
		matched, _ := r.state.View().Rules.Index().Match(nil, &match.Request{CalendarMs: calendarMs})
		if len(matched) != expectedCount {
			t.Errorf("at %d: %d matches, expected %d", calendarMs, len(matched), expectedCount)
		}
	}
}

func TestLevel1ProposesNoZoneTables(t *testing.T) {
	rule, err := policy.ParseRule([]byte(
		`{name: r, match: {time_of_day: {from: "18:00", to: "19:00", zone: Asia/Tokyo}}, ` +
			`limit: {capacity: 1, refill: 1/s}}`))
	if err != nil {
		t.Fatal(err)
	}
	for level := uint64(1); level <= 2; level++ {
		fields, err := newReplicaAtLevel(t, level).state.View().NewZoneFields(rule)
		if err != nil || (fields != "") != (level == 2) {
			t.Errorf("level %d: fields %q, error %v", level, fields, err)
		}
	}
}
