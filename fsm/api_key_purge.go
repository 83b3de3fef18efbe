package fsm

import (
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

const (
	// MaxKeyTombstones is the maximum number of tombstones of purged keys. The oldest is evicted first.
	MaxKeyTombstones = 2_000_000
	// These limit how long one PurgeKeys blocks decisions.
	maxPurgeBatchSize = 5_000
	maxPurgeScanCount = 50_000
)

// KeyPurge selects the revoked keys that a PurgeKeys deletes.
type KeyPurge struct {
	// TenantID is empty for all tenants.
	TenantID string
	// MinAgeMs is how long a key must have been revoked.
	MinAgeMs int64
	// FromID is the key id at which the scan starts.
	FromID string
}

// tombstoneSet holds a 128-bit prefix of the secret's digest of each purged key, so
// that no import makes the secret valid again.
type tombstoneSet struct {
	// queue is oldest first. Snapshots share it, so no element is modified.
	queue []table.Key
	set   map[table.Key]struct{}
}

// HasKeyTombstone reports whether an API key with that secret digest was revoked and then purged.
func (s *State) HasKeyTombstone(secretSHA256 *Digest) bool {
	return s.admin.tombstones.contains(secretSHA256)
}

func (t *tombstoneSet) contains(secretSHA256 *Digest) bool {
	_, exists := t.set[*secretSHA256.key()]
	return exists
}

func (t *tombstoneSet) insert(key table.Key) {
	if len(t.queue) == MaxKeyTombstones {
		delete(t.set, t.queue[0])
		t.queue = t.queue[1:]
	}
	t.queue, t.set[key] = append(t.queue, key), struct{}{}
}

func (s *State) purgeKeys(purge *KeyPurge, record *Record) (report KeyReport) {
	var purgedKeys []*APIKey
	scannedCount := 0
	for key := range s.view.Keys.AscendFrom(purge.FromID) {
		if scannedCount++; scannedCount > maxPurgeScanCount || len(purgedKeys) == maxPurgeBatchSize {
			report.NextID = key.ID
			break
		}
		// A corrected calendar can put a revocation in the future.
		isOldEnough := key.RevokedAtMs != 0 && max(0, s.calendarMs()-key.RevokedAtMs) >= purge.MinAgeMs
		if isOldEnough && (purge.TenantID == "" || purge.TenantID == key.TenantID) {
			purgedKeys = append(purgedKeys, key)
		}
	}
	if report.ChangedCount = len(purgedKeys); report.ChangedCount == 0 {
		return report
	}
	keys := s.view.Keys.withKeys()
	for _, key := range purgedKeys {
		keys.byID.Delete(key.ID)
		keys.bySecret.Delete(secretEntry{secret: key.SecretSHA256})
		s.admin.tombstones.insert(*key.SecretSHA256.key())
		record.Change.Subjects = append(record.Change.Subjects, key.subject())
	}
	s.emitRecord(record)
	s.publishKeyRemoval(keys)
	return report
}

func (p *KeyPurge) appendTo(buf []byte) []byte {
	return binenc.AppendBytes(binenc.AppendInt(binenc.AppendBytes(buf, p.TenantID), p.MinAgeMs), p.FromID)
}

func readKeyPurge(r *binenc.Reader) KeyPurge {
	return KeyPurge{TenantID: r.Text(), MinAgeMs: r.Int(), FromID: r.Text()}
}
