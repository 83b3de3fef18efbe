package fsm

import (
	"fmt"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

const (
	// MaxRevokeBatchSize is the maximum number of keys in one RevokeKeys. It limits how long the change
	// blocks decisions.
	MaxRevokeBatchSize = 10_000
	// These limit the size and age of revocationLog. Once an entry is dropped, every proposal derived
	// before it is stale.
	maxTrackedRevocations = 20 * MaxRevokeBatchSize
	revocationTrackingMs  = 60_000
)

// revocationLog lets Apply identify the proposals that use a key revoked after their View, so that
// a revocation invalidates only those proposals.
type revocationLog struct {
	// entries is in order of revision. Snapshots share it, so no element is modified.
	entries []revocation
	// revisionByKey has the latest entry of each key id.
	revisionByKey map[table.Key]uint64
	// trailingCount is the number of most recent consecutive revisions that only revoked or purged
	// keys.
	trailingCount uint64
}

type revocation struct {
	keyID    table.Key
	revision uint64
	atMs     int64
}

func (s *State) revokeKey(id string, record *Record) error {
	if _, exists := s.view.Keys.byID.Get(id); !exists {
		return fmt.Errorf("there is no key with id %q", id)
	}
	s.revokeKeys([]string{id}, record)
	return nil
}

// revokeKeys skips unknown IDs, so that one mistyped ID does not leave the other keys valid.
func (s *State) revokeKeys(ids []string, record *Record) (report KeyReport) {
	var revokedKeys []*APIKey
	seen := map[string]bool{}
	for _, id := range ids {
		switch key, exists := s.view.Keys.byID.Get(id); {
		case !exists:
		case key.RevokedAtMs != 0 || seen[id]:
			report.AlreadyRevokedCount++
		default:
			revoked := *key
			revoked.RevokedAtMs = max(1, s.calendarMs())
			seen[id], revokedKeys = true, append(revokedKeys, &revoked)
			record.Change.Subjects = append(record.Change.Subjects, key.subject())
		}
	}
	if report.ChangedCount = len(revokedKeys); report.ChangedCount == 0 {
		return report
	}
	record.Change.Kind = RevokeKey
	s.emitRecord(record)
	keys := s.view.Keys.withKeys(revokedKeys...)
	if s.view.Level == InitialLevel {
		s.publishView(false, func(v *View) { v.Keys = keys })
		return report
	}
	s.publishKeyRemoval(keys)
	for _, key := range revokedKeys {
		digest := ComputeDigest(key.ID)
		s.admin.revocations.insert(revocation{*digest.key(), s.view.Revision, s.timestamp.ClusterMs})
	}
	s.minValidRevision = max(s.minValidRevision, s.admin.revocations.trim(s.timestamp.ClusterMs))
	return report
}

// publishKeyRemoval publishes a View with keys, whose valid keys must be a subset of the current
// ones.
func (s *State) publishKeyRemoval(keys KeySet) {
	trailingCount := s.admin.revocations.trailingCount
	s.publishView(true, func(v *View) { v.Keys = keys })
	s.admin.revocations.trailingCount = trailingCount + 1
}

func (s *State) usesRevokedKey(proposal *Proposal) bool {
	log := &s.admin.revocations
	if len(log.entries) == 0 || proposal.Revision >= log.entries[len(log.entries)-1].revision {
		return false
	}
	var request Request
	for r := binenc.NewReader(proposal.commands); skipToRequest(&r); {
		if request.readFrom(&r, &s.stringArena); log.revisionByKey[*request.APIKey.key()] > proposal.Revision {
			return true
		}
	}
	return false
}

func (l *revocationLog) insert(entry revocation) {
	l.entries, l.revisionByKey[entry.keyID] = append(l.entries, entry), entry.revision
}

// trim returns the highest revision that it dropped, or 0.
func (l *revocationLog) trim(nowMs int64) (droppedRevision uint64) {
	for len(l.entries) > maxTrackedRevocations || len(l.entries) > 0 && l.entries[0].atMs+revocationTrackingMs < nowMs {
		oldest := l.entries[0]
		if l.revisionByKey[oldest.keyID] == oldest.revision {
			delete(l.revisionByKey, oldest.keyID)
		}
		l.entries, droppedRevision = l.entries[1:], oldest.revision
	}
	return droppedRevision
}
