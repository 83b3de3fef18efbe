package ledger

import (
	"bytes"
	"slices"

	"github.com/quorumgate/quorumgate/fsm"
)

// Filter selects the records that match all of its non-zero fields.
type Filter struct {
	// SinceMs and UntilMs select the calendar time range [SinceMs, UntilMs).
	SinceMs, UntilMs               int64
	Tenant, Principal, ID, Receipt fsm.Digest
}

// Matches reports whether record passes the filter. A change record is matched by its time, receipt and
// subjects.
func (f *Filter) Matches(record *fsm.Record) bool {
	if !f.overlapsTimeRange(record.CalendarMs, record.CalendarMs) || !matchesDigest(&f.Receipt, &record.Receipt) {
		return false
	}
	if record.Change == nil {
		request := &record.Decision.Request
		return f.matchesIdentity(&request.Tenant, &request.Principal, &request.ID)
	}
	var none fsm.Digest
	return f.matchesIdentity(&none, &none, &none) ||
		slices.ContainsFunc(record.Change.Subjects, func(s fsm.Subject) bool {
			return f.matchesIdentity(&s.Tenant, &s.Principal, &none)
		})
}

// MatchesError reports whether e passes the filter. An entry for dropped responses matches any tenant,
// principal and ID, because their identities are unknown.
func (f *Filter) MatchesError(e *ErrorEntry) bool {
	return f.overlapsTimeRange(e.AtMs, e.AtMs) && matchesDigest(&f.Receipt, &e.Receipt) &&
		(e.Dropped > 0 || f.matchesIdentity(&e.Tenant, &e.Principal, &e.ID))
}

func (f *Filter) overlapsTimeRange(oldestMs, newestMs int64) bool {
	return (f.SinceMs == 0 || newestMs >= f.SinceMs) && (f.UntilMs == 0 || oldestMs < f.UntilMs)
}

func (f *Filter) matchesIdentity(tenant, principal, id *fsm.Digest) bool {
	return matchesDigest(&f.Tenant, tenant) && matchesDigest(&f.Principal, principal) && matchesDigest(&f.ID, id)
}

func matchesDigest(expected, digest *fsm.Digest) bool {
	return expected.IsZero() || *expected == *digest
}

// mayMatchSegment returns false if s cannot contain a matching record, without decoding it. Every digest in a
// segment's records appears literally in its file, so a byte search for the most selective one is enough.
func (f *Filter) mayMatchSegment(s *segment, path string) (found bool, err error) {
	if !f.overlapsTimeRange(s.oldestMs, s.newestMs) {
		return false, nil
	}
	for _, digest := range []fsm.Digest{f.ID, f.Principal, f.Tenant} {
		if !digest.IsZero() {
			err = forEachFrame(path, s.bodyBytes, func(payload []byte) {
				found = found || bytes.Contains(payload, digest[:])
			})
			return found, err
		}
	}
	return true, nil
}
