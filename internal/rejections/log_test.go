package rejections

import (
	"strconv"
	"strings"
	"testing"
)

func TestFloodEvictsOnlyItsOwnEntries(t *testing.T) {
	const capacity = 50
	victim := Entry{RequestID: "victim", TenantID: "t", PrincipalID: "p", Address: "a"}
	// Each flood varies every level below the one at which it differs from the victim.
	for name, newFloodEntry := range map[string]func(unique string) (Entry, string){
		"tenant": func(unique string) (Entry, string) {
			return Entry{TenantID: "other", PrincipalID: unique, Address: unique}, unique
		},
		"principal": func(unique string) (Entry, string) {
			return Entry{TenantID: "t", PrincipalID: "other", Address: unique}, unique
		},
		"address": func(unique string) (Entry, string) {
			return Entry{TenantID: "t", PrincipalID: "p", Address: "other"}, unique
		},
		"credential": func(string) (Entry, string) {
			return Entry{TenantID: "t", PrincipalID: "p", Address: "a"}, "other"
		},
	} {
		log := NewLog(capacity)
		for i := range 100 * capacity {
			if i%(10*capacity) == 0 {
				log.AddEntry(victim, "key")
			}
			entry, credential := newFloodEntry(strconv.Itoa(i))
			entry.RequestID = strconv.Itoa(i)
			log.AddEntry(entry, credential)
		}
		if actual := len(log.FindEntries(Query{RequestID: "victim", MaxCount: 100}, 0)); actual != 10 {
			t.Errorf("a flood from another %s left %d of 10 entries", name, actual)
		}
		all := log.FindEntries(Query{MaxCount: 100}, 0)
		if len(all) != capacity || all[0].RequestID != strconv.Itoa(100*capacity-1) || len(log.groups) > 4*capacity {
			t.Errorf("%s: %d entries in %d groups, the newest %q", name, len(all), len(log.groups), all[0].RequestID)
		}
	}
}

func TestEntriesAreTruncatedAndExpire(t *testing.T) {
	log := NewLog(10)
	log.AddEntry(Entry{TenantID: "x" + strings.Repeat("é", maxFieldBytes)}, "")
	log.AddEntry(Entry{AtMs: 1}, "")
	found := log.FindEntries(Query{MaxCount: 100}, MaxAge.Milliseconds())
	if len(found) != 2 || len(found[1].TenantID) != maxFieldBytes-1 {
		t.Errorf("at MaxAge: %+v", found)
	}
	if found = log.FindEntries(Query{MaxCount: 100}, MaxAge.Milliseconds()+2); len(found) != 0 || len(log.groups) != 0 {
		t.Errorf("after MaxAge: %d entries in %d groups", len(found), len(log.groups))
	}
}
