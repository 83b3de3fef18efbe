package fsm

import (
	"crypto/sha256"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Record is the audit record of one decision or one change. Records are numbered consecutively from
// zero and are identical on every node.
type Record struct {
	Number     uint64
	ClusterMs  int64
	CalendarMs int64
	// Change is nil in the record of a decision.
	Change   *ChangeRecord
	Decision Decision
	// Receipt is the hash that ComputeReceipt returns.
	Receipt Digest
}

// Decision holds the inputs and outcome of an allowed request, a denied request, a settlement, or a
// replay of one of those. A settlement (Request.Kind is Settle) admits nothing: its Verdict is
// always Allowed and reports the balance of the base limit.
type Decision struct {
	Request Request
	Verdict Verdict
	// Replayed means that Verdict is copied from record number ReplayOf. BaseRemainingMilli and
	// Entitlement are then set only in that record.
	Replayed bool
	ReplayOf uint64
	// BaseRemainingMilli is the balance of the base limit after the decision.
	BaseRemainingMilli int64
	// Entitlement is the receipt of the change that assigned the caller's tier, or zero for the default
	// tier.
	Entitlement Digest
	// Settlement is zero unless the Request is of kind Settle.
	Settlement Settlement
	// RuleOutcomes is parallel to Request.RuleMatches. Trailing RuleSkipped values are omitted.
	RuleOutcomes RuleOutcomes
	// Fields holds optional outputs. Request.Fields holds optional inputs.
	Fields Fields
}

// markOriginal marks d as a new decision. entitlementReceipt identifies the caller's entitlement.
func (d *Decision) markOriginal(entitlementReceipt *Digest) {
	d.Replayed, d.ReplayOf, d.Entitlement = false, 0, *entitlementReceipt
}

// markReplay marks d as a replay of the record with originalNumber.
func (d *Decision) markReplay(originalNumber uint64) {
	d.Replayed, d.ReplayOf, d.BaseRemainingMilli, d.Entitlement = true, originalNumber, 0, Digest{}
}

// Settlement is the outcome of settling a reservation.
type Settlement struct {
	// Reservation is the number of the record that reserved ReservedUnits.
	Reservation   uint64
	ReservedUnits int64
	// RefundedMilli is the amount refunded to the base limit.
	RefundedMilli int64
}

// HasExtras reports whether any field that most decisions leave zero is set.
func (d *Decision) HasExtras() bool {
	return d.Request.Kind != Consume || d.Verdict.DelayMs != 0 || d.Settlement != Settlement{}
}

// AppendExtras encodes the fields that HasExtras checks.
func (d *Decision) AppendExtras(buf []byte) []byte {
	buf = binenc.AppendInt(append(buf, byte(d.Request.Kind)), d.Verdict.DelayMs)
	return d.Settlement.appendTo(buf)
}

// ReadExtras decodes the output of AppendExtras if present is true, and zeroes those fields
// otherwise.
func (d *Decision) ReadExtras(r *binenc.Reader, present bool) {
	if !present {
		d.Request.Kind, d.Verdict.DelayMs, d.Settlement = Consume, 0, Settlement{}
		return
	}
	d.Request.Kind, d.Verdict.DelayMs, d.Settlement = RequestKind(r.Byte()), r.Int(), readSettlement(r)
	r.Require(d.Request.Kind <= Settle)
}

func (s *Settlement) appendTo(buf []byte) []byte {
	return binenc.AppendInt(binenc.AppendInt(binenc.AppendUint(buf, s.Reservation), s.ReservedUnits), s.RefundedMilli)
}

func readSettlement(r *binenc.Reader) Settlement {
	return Settlement{Reservation: r.Uint(), ReservedUnits: r.Int(), RefundedMilli: r.Int()}
}

// ChangeRecord describes an applied Change, with identifiers replaced by digests. Only the fields
// that its Kind uses are set.
type ChangeRecord struct {
	Kind  ChangeKind
	Token string
	// Text depends on Kind: for example the policy envelope, the tier name, the membership description
	// or the signing keys in hexadecimal. Receipts hash it, so its format must not change.
	Text string
	// Subjects identifies the subject of each entitlement or API key in the change.
	Subjects []Subject
	Fields   Fields
}

// Subject is a tenant, or one principal in it, or one API key of that principal.
type Subject struct {
	Tenant    Digest
	Principal Digest
	Scope     Digest
	APIKey    Digest
}

func newSubject(tenantID, principalID string) Subject {
	subject := Subject{Tenant: ComputeDigest(tenantID)}
	if principalID != "" {
		subject.Principal, subject.Scope = ComputeDigest(principalID), ComputeScopeDigest(tenantID, principalID)
	}
	return subject
}

// Version returns the lowest record version that can represent r. Its receipt is computed in that
// version.
func (r *Record) Version() byte {
	if r.Change != nil && r.Change.Fields != "" || r.Decision.Request.Fields != "" || r.Decision.Fields != "" {
		return RecordVersion
	}
	return 1
}

// AppendFields encodes what version 2 adds to a record.
func (r *Record) AppendFields(buf []byte) []byte {
	if r.Change != nil {
		return binenc.AppendBytes(buf, string(r.Change.Fields))
	}
	return binenc.AppendBytes(binenc.AppendBytes(buf, string(r.Decision.Request.Fields)), string(r.Decision.Fields))
}

// ReadFields reads what AppendFields wrote.
func (r *Record) ReadFields(reader *binenc.Reader) {
	if r.Change != nil {
		r.Change.Fields = ReadFields(reader)
	} else {
		r.Decision.Request.Fields, r.Decision.Fields = ReadFields(reader), ReadFields(reader)
	}
}

// ComputeReceipt returns the record's RFC 6962 leaf hash: SHA-256 over a zero
// byte and the leaf.
func (r *Record) ComputeReceipt() Digest {
	var label Digest
	if r.Change == nil {
		label = r.Decision.Verdict.Label.computeDigest()
	}
	return r.hashLeaf(&label)
}

func (r *Record) hashLeaf(labelDigest *Digest) Digest {
	var scratch [320]byte
	return sha256.Sum256(r.appendLeaf(append(scratch[:0], 0), labelDigest))
}

// appendLeaf appends the canonical encoding of every field except Receipt. A decision's label is
// represented by labelDigest.
func (r *Record) appendLeaf(buf []byte, labelDigest *Digest) []byte {
	version := r.Version()
	if buf = append(buf, version); version > 1 {
		buf = r.AppendFields(buf)
	}
	buf = binenc.AppendUint(buf, r.Number)
	buf = binenc.AppendInt(buf, r.ClusterMs)
	buf = binenc.AppendInt(buf, r.CalendarMs-r.ClusterMs)
	if r.Change != nil {
		return r.Change.Append(append(buf, commandChange))
	}
	decision := &r.Decision
	buf = decision.Request.appendTo(append(buf, commandRequest), false)
	buf = binenc.AppendBool(buf, decision.Verdict.Allowed)
	buf = binenc.AppendInt(buf, r.ClusterMs-decision.Verdict.DecidedAtMs)
	buf = binenc.AppendInt(buf, decision.Verdict.RemainingMilli)
	buf = binenc.AppendInt(buf, decision.Verdict.RetryAfterMs)
	buf = append(buf, labelDigest[:]...)
	buf = binenc.AppendUint(binenc.AppendBool(buf, decision.Replayed), decision.ReplayOf)
	buf = binenc.AppendInt(buf, decision.BaseRemainingMilli)
	if decision.Request.RuleMatches != "" {
		buf = binenc.AppendBytes(buf, string(decision.RuleOutcomes))
	}
	if buf = binenc.AppendBool(buf, !decision.Entitlement.IsZero()); !decision.Entitlement.IsZero() {
		buf = append(buf, decision.Entitlement[:]...)
	}
	if decision.HasExtras() {
		buf = decision.AppendExtras(buf)
	}
	return buf
}

// Append encodes the change without its Fields.
func (c *ChangeRecord) Append(buf []byte) []byte {
	buf = binenc.AppendBytes(append(buf, byte(c.Kind)), c.Token)
	buf = binenc.AppendCount(binenc.AppendBytes(buf, c.Text), len(c.Subjects))
	for i := range c.Subjects {
		for _, digest := range c.Subjects[i].digests() {
			buf = append(buf, digest[:]...)
		}
	}
	return buf
}

// ReadChangeRecord reads what ChangeRecord.Append wrote.
func ReadChangeRecord(r *binenc.Reader) *ChangeRecord {
	change := &ChangeRecord{Kind: ChangeKind(r.Byte()), Token: r.Text(), Text: r.Text()}
	change.Subjects = readList(r, func(r *binenc.Reader) (subject Subject) {
		for _, digest := range subject.digests() {
			r.ReadFull(digest[:])
		}
		return subject
	})
	return change
}

func (s *Subject) digests() [4]*Digest {
	return [...]*Digest{&s.Tenant, &s.Principal, &s.Scope, &s.APIKey}
}
