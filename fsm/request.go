package fsm

import (
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// RequestKind is the operation of a Request. The values are persisted.
type RequestKind uint8

// The kinds of request.
const (
	// Consume charges the cost if every limit allows it.
	Consume RequestKind = iota
	// Reserve is a Consume whose cost can later be adjusted by a Settle.
	Reserve
	// Settle reports the actual cost, which may be zero, of the reservation with the same Scope and ID.
	// It admits nothing.
	Settle
	// Peek returns the caller's balances. It modifies no state and emits no record.
	Peek
)

// Request is the input of one decision.
type Request struct {
	Kind   RequestKind
	Tenant Digest
	// Principal is zero for an anonymous caller.
	Principal Digest
	// Scope is ComputeScopeDigest of the tenant and principal.
	Scope Digest
	ID    Digest
	// APIKey, Session and Authentication are zero when absent.
	APIKey         Digest
	Session        Digest
	Authentication Digest
	Route          string
	Model          string
	// CostUnits is zero if the node could not compute a cost. Such a request can replay a cached
	// decision but is never charged.
	CostUnits int64
	// Fingerprint is a hash of the request as the client sent it. It distinguishes a retry from a
	// reused ID.
	Fingerprint uint64
	RuleMatches RuleMatches
	Fields      Fields
}

// IsAnonymous reports whether the request has no principal.
func (q *Request) IsAnonymous() bool { return q.Principal.IsZero() }

// CallerKey returns a key that identifies the combination of Scope and Principal.
func (q *Request) CallerKey() table.Key { return combineKeys(q.Scope.key(), q.Principal.key()) }

// The flag byte of an encoded request: bits 0 to 3 mark the optionalDigests that are present, bits
// 4 and 5 hold the RequestKind, and bits 6 and 7 are the flags below.
const (
	kindShift       = 4
	kindMask        = 3
	ruleMatchesFlag = 1 << 6
	sameTenantFlag  = 1 << 7
)

// optionalDigests returns the digests that are encoded only if nonzero, in the order of their flag
// bits.
func (q *Request) optionalDigests() [4]*Digest {
	return [...]*Digest{&q.Principal, &q.APIKey, &q.Session, &q.Authentication}
}

func (q *Request) appendTo(buf []byte, sameTenant bool) []byte {
	flagsOffset := len(buf)
	buf = append(buf, byte(q.Kind)<<kindShift)
	if sameTenant {
		buf[flagsOffset] |= sameTenantFlag
	} else {
		buf = append(buf, q.Tenant[:]...)
	}
	buf = append(append(buf, q.Scope[:]...), q.ID[:]...)
	for bit, digest := range q.optionalDigests() {
		if !digest.IsZero() {
			buf[flagsOffset] |= 1 << bit
			buf = append(buf, digest[:]...)
		}
	}
	if q.RuleMatches != "" {
		buf[flagsOffset] |= ruleMatchesFlag
		buf = binenc.AppendBytes(buf, string(q.RuleMatches))
	}
	buf = binenc.AppendBytes(buf, q.Route)
	buf = binenc.AppendBytes(buf, q.Model)
	buf = binenc.AppendInt(buf, q.CostUnits)
	return binenc.AppendUint64(buf, q.Fingerprint)
}

// readFrom decodes a request into q. q must hold the previous request of the proposal, whose tenant
// may be reused.
func (q *Request) readFrom(r *binenc.Reader, arena *binenc.StringArena) {
	flags := r.Byte()
	q.Kind = RequestKind(flags >> kindShift & kindMask)
	if flags&sameTenantFlag == 0 {
		r.ReadFull(q.Tenant[:])
	}
	r.ReadFull(q.Scope[:])
	r.ReadFull(q.ID[:])
	for bit, digest := range q.optionalDigests() {
		*digest = Digest{}
		if flags&(1<<bit) != 0 {
			r.ReadFull(digest[:])
		}
	}
	// Consecutive requests usually have the same strings, and the comparisons do not allocate.
	if flags&ruleMatchesFlag == 0 {
		q.RuleMatches = ""
	} else if matches := r.Bytes(); string(matches) != string(q.RuleMatches) {
		q.RuleMatches = RuleMatches(arena.CopyString(matches))
	}
	if route := r.Bytes(); string(route) != q.Route {
		q.Route = string(route)
	}
	if model := r.Bytes(); string(model) != q.Model {
		q.Model = string(model)
	}
	q.CostUnits = r.IntInRange(0, bucket.MaxUnits)
	q.Fingerprint = r.Uint64()
}

// key returns the key of the request in requestTable and reservationTable.
func (q *Request) key() table.Key { return combineKeys(q.Scope.key(), q.ID.key()) }

func (q *Request) callerIdentity() callerIdentity {
	return callerIdentity{*q.Tenant.key(), *q.Scope.key(), q.IsAnonymous()}
}

func (q *Request) hasField(tag FieldTag) bool {
	if q.Fields == "" {
		return false
	}
	_, ok := q.Fields.Get(tag)
	return ok
}

// removeField deletes tag from the request's Fields, and reports whether it was present.
func (q *Request) removeField(tag FieldTag) bool {
	if !q.hasField(tag) {
		return false
	}
	var remaining Fields
	for other, value := range q.Fields.All() {
		if other != tag {
			remaining = remaining.With(other, value)
		}
	}
	q.Fields = remaining
	return true
}

// callerIdentity identifies the tenant and principal whose tiers determine a bucket's limit.
type callerIdentity struct {
	tenant, scope table.Key
	isAnonymous   bool
}
