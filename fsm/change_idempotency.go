package fsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

const (
	// MaxIdempotencyKeys is the maximum number of stored change results. A full table evicts from the
	// token that has the most results, so one token cannot displace the few results of another.
	MaxIdempotencyKeys = 250_000
	// IdempotencyRetentionMs is how long a change's idempotency key is kept.
	IdempotencyRetentionMs = 30 * 24 * 60 * 60 * 1000
	// ShortRetentionMs covers the retries of one client call. It applies to nonces, and to the
	// idempotency keys of backend reports, which the next report supersedes.
	ShortRetentionMs = 10 * 60 * 1000
)

// storedResult is the result of a change that was Done. It is never modified.
type storedResult struct {
	key         table.Key
	tokenName   string
	expiresAtMs int64
	fingerprint uint64
	changedAtMs int64
	number      uint64
	receipt     Digest
	payload     string
}

func (r *storedResult) less(other *storedResult) bool {
	return cmp.Or(
		cmp.Compare(r.tokenName, other.tokenName),
		cmp.Compare(r.expiresAtMs, other.expiresAtMs),
		bytes.Compare(r.key[:], other.key[:]),
	) < 0
}

// idempotencyTable holds storedResults. Expired ones are deleted by the next change.
type idempotencyTable struct {
	byKey map[table.Key]*storedResult
	// byExpiry is ordered by token name and then by expiry.
	byExpiry     *btree.BTreeG[*storedResult]
	countByToken map[string]int
}

func newIdempotencyTable() idempotencyTable {
	return idempotencyTable{
		byKey:        map[table.Key]*storedResult{},
		byExpiry:     btree.NewBTreeGOptions((*storedResult).less, btree.Options{NoLocks: true}),
		countByToken: map[string]int{},
	}
}

// applyChangeIdempotently returns the result stored for the idempotency key or nonce of change. If
// there is none, it applies change and stores the result.
func (s *State) applyChangeIdempotently(change *Change) Result {
	results, nowMs := &s.admin.results, s.timestamp.ClusterMs
	results.deleteExpired(nowMs)
	key, hasKey := change.deriveIdempotencyKey()
	fingerprint := change.computeFingerprint()
	if cached := results.byKey[key]; cached != nil {
		if cached.fingerprint != fingerprint {
			return s.newResult(IDReused)
		}
		return Result{
			Status: Done, Replayed: hasKey, Verdict: Verdict{DecidedAtMs: cached.changedAtMs},
			Number: cached.number, Receipt: cached.receipt, payload: cached.payload,
		}
	}
	result := s.applyChangeIfAuthorized(change)
	if result.Status == Done && change.Kind != CheckIdempotencyKey {
		results.evictDownTo(MaxIdempotencyKeys - 1)
		retentionMs := int64(ShortRetentionMs)
		if hasKey && change.Kind != ReportBackend {
			retentionMs = IdempotencyRetentionMs
		}
		results.insert(&storedResult{
			key: key, tokenName: change.Token, expiresAtMs: nowMs + retentionMs, fingerprint: fingerprint,
			changedAtMs: result.DecidedAtMs, number: result.Number, receipt: result.Receipt, payload: result.payload,
		})
	}
	return result
}

// deriveIdempotencyKey uses the nonce if the change has no idempotency key.
func (c *Change) deriveIdempotencyKey() (key table.Key, hasKey bool) {
	digest, hasKey := c.Fields.Get(FieldIdempotencyKey)
	if !hasKey {
		nonceDigest := ComputeDigest(strconv.FormatUint(c.Nonce, 16))
		return *nonceDigest.key(), false
	}
	copy(key[:], digest)
	return key, true
}

// computeFingerprint hashes the contents that the client submitted. It excludes Fields, which the
// node adds.
func (c *Change) computeFingerprint() uint64 {
	contents := *c
	contents.Token, contents.Nonce = "", 0
	if contents.Kind == CheckIdempotencyKey {
		contents.Kind = StoreIdempotencyKey
	}
	digest := ComputeDigest(string(contents.appendTo(nil)))
	return binary.LittleEndian.Uint64(digest[:])
}

func (t *idempotencyTable) insert(result *storedResult) {
	t.byKey[result.key] = result
	t.byExpiry.Set(result)
	t.countByToken[result.tokenName]++
}

func (t *idempotencyTable) delete(result *storedResult) {
	delete(t.byKey, result.key)
	t.byExpiry.Delete(result)
	if t.countByToken[result.tokenName]--; t.countByToken[result.tokenName] == 0 {
		delete(t.countByToken, result.tokenName)
	}
}

func (t *idempotencyTable) deleteExpired(nowMs int64) {
	for tokenName := range t.countByToken {
		for t.countByToken[tokenName] > 0 {
			oldest := t.findFirstToExpire(tokenName)
			if oldest.expiresAtMs > nowMs {
				break
			}
			t.delete(oldest)
		}
	}
}

func (t *idempotencyTable) evictDownTo(maxCount int) {
	for len(t.byKey) > maxCount {
		t.delete(t.findFirstToExpire(t.findLargestToken()))
	}
}

// findFirstToExpire requires that tokenName has a result.
func (t *idempotencyTable) findFirstToExpire(tokenName string) (oldest *storedResult) {
	t.byExpiry.Ascend(&storedResult{tokenName: tokenName}, func(result *storedResult) bool {
		oldest = result
		return false
	})
	return oldest
}

// findLargestToken breaks ties by name, so that replicas agree.
func (t *idempotencyTable) findLargestToken() (tokenName string) {
	maxCount := 0
	for name, count := range t.countByToken {
		if count > maxCount || count == maxCount && name < tokenName {
			tokenName, maxCount = name, count
		}
	}
	return tokenName
}

func (r *storedResult) appendTo(buf []byte) []byte {
	buf = binenc.AppendBytes(append(buf, r.key[:]...), r.tokenName)
	buf = binenc.AppendUint64(appendInts(buf, r.expiresAtMs, r.changedAtMs), r.fingerprint)
	buf = append(binenc.AppendUint(buf, r.number), r.receipt[:]...)
	return binenc.AppendBytes(buf, r.payload)
}

func (t *idempotencyTable) readResult(r *binenc.Reader) {
	result := &storedResult{
		key: readKey(r), tokenName: r.Text(), expiresAtMs: r.IntInRange(1, 2*maxTimeMs), changedAtMs: r.Int(),
		fingerprint: r.Uint64(), number: r.Uint(),
	}
	r.ReadFull(result.receipt[:])
	result.payload = r.Text()
	r.Require(t.byKey[result.key] == nil)
	t.insert(result)
}

// maxAppliedChanges is far larger than the number of changes that can occur within one proposal
// deadline.
const maxAppliedChanges = 1024

// appliedChange is the result of a recent change, identified by its nonce. A node that loses its
// leader resends a change, and applying it twice could revert another administrator's intervening
// change. From CallerLevel on, new results are stored in idempotencyTable instead.
type appliedChange struct {
	nonce   uint64
	atMs    int64
	number  uint64
	receipt Digest
}

func (c *appliedChange) appendTo(buf []byte) []byte {
	buf = binenc.AppendInt(binenc.AppendUint64(buf, c.nonce), c.atMs)
	return append(binenc.AppendUint(buf, c.number), c.receipt[:]...)
}

func readAppliedChange(r *binenc.Reader) appliedChange {
	applied := appliedChange{nonce: r.Uint64(), atMs: r.Int(), number: r.Uint()}
	r.ReadFull(applied.receipt[:])
	return applied
}
