package fsm

import (
	"crypto/sha256"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// PolicyRef identifies one version of the policy.
type PolicyRef struct {
	Version int64
	SHA256  Digest
	// Receipt is the receipt of the record that activated the policy.
	Receipt Digest
}

// Label describes the limit that determined a verdict, as of the decision. A Label is shared
// between verdicts and is immutable.
type Label struct {
	Policy              PolicyRef
	IdempotencyWindowMs int64
	// Tier is the caller's tier, even if Limit comes from the tenant's tier.
	Tier          string
	Limit         string
	CapacityUnits int64
	FullRefillMs  int64
	// WouldDeny is a comma-separated list of the observe-only limits that would have denied the
	// request.
	WouldDeny string
}

// Append encodes the label.
func (l *Label) Append(buf []byte) []byte {
	buf = binenc.AppendInt(buf, l.Policy.Version)
	buf = append(append(buf, l.Policy.SHA256[:]...), l.Policy.Receipt[:]...)
	buf = binenc.AppendInt(buf, l.IdempotencyWindowMs)
	buf = binenc.AppendBytes(buf, l.Tier)
	buf = binenc.AppendBytes(buf, l.Limit)
	buf = binenc.AppendInt(buf, l.CapacityUnits)
	return binenc.AppendBytes(binenc.AppendInt(buf, l.FullRefillMs), l.WouldDeny)
}

// ReadLabel reads what Label.Append wrote.
func ReadLabel(r *binenc.Reader) *Label {
	l := &Label{Policy: PolicyRef{Version: r.Int()}}
	r.ReadFull(l.Policy.SHA256[:])
	r.ReadFull(l.Policy.Receipt[:])
	l.IdempotencyWindowMs, l.Tier, l.Limit = r.IntInRange(0, maxTimeMs), r.Text(), r.Text()
	l.CapacityUnits, l.FullRefillMs, l.WouldDeny = r.Int(), r.Int(), r.Text()
	return l
}

// internLabel returns the index of label in *labels, appending it if necessary. It also compares
// by value, because a label restored from a snapshot has a different address.
func internLabel(labels *[]*Label, label *Label) int {
	index := slices.Index(*labels, label)
	if index < 0 {
		index = slices.IndexFunc(*labels, func(other *Label) bool { return *other == *label })
	}
	if index < 0 {
		index, *labels = len(*labels), append(*labels, label)
	}
	return index
}

// readInternedLabel decodes an index into *labels. The first unused index is followed by a new
// label, which is appended to *labels.
func readInternedLabel(r *binenc.Reader, labels *[]*Label) *Label {
	index := r.Uint()
	if index == uint64(len(*labels)) {
		*labels = append(*labels, ReadLabel(r))
	}
	if r.Require(index < uint64(len(*labels))); r.Err() != nil {
		return nil
	}
	return (*labels)[index]
}

// maxLabelVariants is the maximum size of State.labelVariants and of labelDigestCache.
const maxLabelVariants = 1 << 12

// labelVariantKey is the key of State.labelVariants.
type labelVariantKey struct {
	base          *Label
	wouldDeny     string
	isReservation bool
}

// getLabelVariant returns a cached copy of base with WouldDeny set from s.wouldDeny. If
// isReservation is true, the copy's idempotency window covers the reservation window.
func (s *State) getLabelVariant(base *Label, isReservation bool) *Label {
	if label := s.labelVariants[labelVariantKey{base, string(s.wouldDeny), isReservation}]; label != nil {
		return label
	}
	if s.labelVariants == nil || len(s.labelVariants) >= maxLabelVariants {
		s.labelVariants = map[labelVariantKey]*Label{}
	}
	label := *base
	if label.WouldDeny = string(s.wouldDeny); isReservation {
		label.IdempotencyWindowMs = max(label.IdempotencyWindowMs, s.view.Policy.ReservationWindowMs)
	}
	s.labelVariants[labelVariantKey{base, label.WouldDeny, isReservation}] = &label
	return &label
}

func (l *Label) computeDigest() Digest {
	var scratch [256]byte
	return sha256.Sum256(l.Append(scratch[:0]))
}

// labelDigestCache avoids hashing the label of every decision.
type labelDigestCache struct {
	last       *Label
	lastDigest Digest
	byLabel    map[*Label]Digest
}

func (c *labelDigestCache) getDigest(label *Label) *Digest {
	if label == c.last || label == nil {
		return &c.lastDigest
	}
	digest, ok := c.byLabel[label]
	if !ok {
		if c.byLabel == nil || len(c.byLabel) >= maxLabelVariants {
			c.byLabel = map[*Label]Digest{}
		}
		digest = label.computeDigest()
		c.byLabel[label] = digest
	}
	c.last, c.lastDigest = label, digest
	return &c.lastDigest
}
