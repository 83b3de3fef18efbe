package fsm

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/tidwall/btree"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// MaxAPIKeys is the maximum number of API keys, including revoked keys that have not been purged.
const MaxAPIKeys = 2_000_000

// APIKey maps an end client's secret, stored only as a digest, to a principal.
type APIKey struct {
	ID           string
	SecretSHA256 Digest
	TenantID     string
	PrincipalID  string
	// CreatedAtMs and RevokedAtMs are calendar times that the state machine sets. A revoked key is
	// retained, and a purged key leaves a tombstone, so that an import cannot reactivate the secret.
	CreatedAtMs int64
	RevokedAtMs int64
}

// KeySet is an immutable set of API keys. Its copy-on-write trees share nodes with earlier and
// later versions.
type KeySet struct {
	byID     *btree.Map[string, *APIKey]
	bySecret *btree.BTreeG[secretEntry]
}

type secretEntry struct {
	secret Digest
	key    *APIKey
}

func (a secretEntry) less(b secretEntry) bool { return bytes.Compare(a.secret[:], b.secret[:]) < 0 }

func newKeySet() KeySet {
	return KeySet{
		btree.NewMap[string, *APIKey](0),
		btree.NewBTreeGOptions(secretEntry.less, btree.Options{NoLocks: true}),
	}
}

// Find returns the key with that secret, unless it is revoked.
func (s KeySet) Find(secretSHA256 *Digest) (*APIKey, bool) {
	key, ok := s.findBySecret(secretSHA256)
	return key, ok && key.RevokedAtMs == 0
}

func (s KeySet) findBySecret(secretSHA256 *Digest) (*APIKey, bool) {
	entry, ok := s.bySecret.Get(secretEntry{secret: *secretSHA256})
	return entry.key, ok
}

// AscendFrom yields the keys whose ID is at least id, in ascending order of ID.
func (s KeySet) AscendFrom(id string) iter.Seq[*APIKey] {
	return func(yield func(*APIKey) bool) {
		s.byID.Ascend(id, func(_ string, key *APIKey) bool { return yield(key) })
	}
}

func (s KeySet) withKeys(keys ...*APIKey) KeySet {
	next := KeySet{s.byID.Copy(), s.bySecret.Copy()}
	for _, key := range keys {
		next.byID.Set(key.ID, key)
		next.bySecret.Set(secretEntry{key.SecretSHA256, key})
	}
	return next
}

// KeyReport is the outcome of AddKeys, RevokeKeys or PurgeKeys.
type KeyReport struct {
	// ChangedCount is the number of keys that were added, revoked or purged.
	ChangedCount int
	// AlreadyRevokedCount is the number of keys in an AddKeys or RevokeKeys that were already revoked.
	AlreadyRevokedCount int
	// NextID is the FromID at which a PurgeKeys continues, or empty at the end of the table.
	NextID string
}

func (r *KeyReport) encode() string {
	buf := binenc.AppendCount(binenc.AppendCount(nil, r.ChangedCount), r.AlreadyRevokedCount)
	return string(binenc.AppendBytes(buf, r.NextID))
}

// KeyReport decodes the payload of an AddKeys, RevokeKeys or PurgeKeys result. It returns false at
// InitialLevel, where these results have no payload.
func (r *Result) KeyReport() (KeyReport, bool) {
	reader := binenc.NewReader([]byte(r.payload))
	report := KeyReport{ChangedCount: int(reader.Uint()), AlreadyRevokedCount: int(reader.Uint())}
	report.NextID = reader.Text()
	return report, reader.Close() == nil
}

// applyKeyChange returns the encoded KeyReport, or "" at InitialLevel.
func (s *State) applyKeyChange(change *Change, record *Record) (encodedReport string, err error) {
	var report KeyReport
	switch change.Kind {
	case AddKeys:
		err = s.addKeys(change.Keys, record, &report)
	case RevokeKeys:
		report = s.revokeKeys(change.KeyIDs, record)
	default:
		report = s.purgeKeys(&change.Purge, record)
	}
	if s.view.Level == InitialLevel {
		return "", err
	}
	return report.encode(), err
}

func (s *State) addKeys(keys []APIKey, record *Record, report *KeyReport) error {
	var added []*APIKey
	ids, secrets := map[string]*APIKey{}, map[Digest]*APIKey{}
	for _, key := range keys {
		sameID, sameSecret := ids[key.ID], secrets[key.SecretSHA256]
		if stored, ok := s.view.Keys.byID.Get(key.ID); ok {
			sameID = stored
		}
		if stored, ok := s.view.Keys.findBySecret(&key.SecretSHA256); ok {
			sameSecret = stored
		}
		switch {
		case s.admin.tombstones.contains(&key.SecretSHA256):
			report.AlreadyRevokedCount++
		case sameID == nil && sameSecret == nil:
			key.CreatedAtMs, key.RevokedAtMs = s.calendarMs(), 0
			ids[key.ID], secrets[key.SecretSHA256], added = &key, &key, append(added, &key)
			record.Change.Subjects = append(record.Change.Subjects, key.subject())
		case sameSecret == nil:
			return fmt.Errorf("key id %q is already used by a key with a different secret", key.ID)
		case sameSecret != sameID:
			return fmt.Errorf("key %q has the same secret as key %q", key.ID, sameSecret.ID)
		case sameID.TenantID != key.TenantID || sameID.PrincipalID != key.PrincipalID:
			return fmt.Errorf("key %q already belongs to principal %q of tenant %q",
				key.ID, sameID.PrincipalID, sameID.TenantID)
		case sameID.RevokedAtMs != 0:
			report.AlreadyRevokedCount++
		}
	}
	if keyCount := s.view.Keys.byID.Len() + len(added); keyCount > MaxAPIKeys {
		hint := ""
		if s.view.Level > InitialLevel {
			hint = "; `quorumgate key purge` deletes revoked keys"
		}
		return fmt.Errorf("API key limit exceeded: the change would result in %d keys (maximum %d)%s",
			keyCount, MaxAPIKeys, hint)
	}
	if report.ChangedCount = len(added); len(added) > 0 {
		s.emitRecord(record)
		s.publishView(true, func(v *View) { v.Keys = v.Keys.withKeys(added...) })
	}
	return nil
}

func (k *APIKey) subject() Subject {
	subject := newSubject(k.TenantID, k.PrincipalID)
	subject.APIKey = ComputeDigest(k.ID)
	return subject
}

func (k *APIKey) appendTo(buf []byte) []byte {
	buf = binenc.AppendBytes(buf, k.ID)
	buf = binenc.AppendBytes(buf, k.TenantID)
	buf = binenc.AppendBytes(buf, k.PrincipalID)
	buf = binenc.AppendInt(binenc.AppendInt(buf, k.CreatedAtMs), k.RevokedAtMs)
	return append(buf, k.SecretSHA256[:]...)
}

func readAPIKey(r *binenc.Reader) APIKey {
	key := APIKey{ID: r.Text(), TenantID: r.Text(), PrincipalID: r.Text(), CreatedAtMs: r.Int(), RevokedAtMs: r.Int()}
	r.ReadFull(key.SecretSHA256[:])
	return key
}
