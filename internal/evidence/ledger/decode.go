package ledger

import (
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// decoder is the inverse of encoder. It must read a segment from the start, to rebuild the dictionaries.
type decoder struct {
	callers []callerDigests
	digests []fsm.Digest
	labels  []*fsm.Label
	texts   []string

	nextPosition          uint64
	clusterMs, calendarMs int64
	previous              fsm.Decision
}

// readRecord decodes the next record into record, and recomputes its receipt.
func (d *decoder) readRecord(r *binenc.Reader, record *fsm.Record) {
	flags := r.Uint()
	if flags&flagClock != 0 {
		elapsedMs := r.Int()
		d.clusterMs += elapsedMs
		d.calendarMs += elapsedMs + r.Int()
	}
	*record = fsm.Record{Number: d.nextPosition, ClusterMs: d.clusterMs, CalendarMs: d.calendarMs}
	if flags&flagChange != 0 {
		record.Change = fsm.ReadChangeRecord(r)
	} else {
		d.readRequest(r, flags)
		d.readOutcome(r, flags)
		record.Decision = d.previous
	}
	if flags&flagVersion2 != 0 {
		record.ReadFields(r)
	}
	d.nextPosition++
	if r.Err() == nil {
		record.Receipt = record.ComputeReceipt()
	}
}

func (d *decoder) readRequest(r *binenc.Reader, flags uint64) {
	request := &d.previous.Request
	caller := readInterned(r, &d.callers, func(r *binenc.Reader) callerDigests {
		return callerDigests{readDigest(r), readDigest(r)}
	})
	request.Scope, request.Principal = caller.scope, caller.principal
	if flags&flagTenant != 0 {
		request.Tenant = d.readInternedDigest(r)
	}
	if flags&flagCredentials != 0 {
		request.APIKey = d.readInternedDigest(r)
		request.Session = d.readInternedDigest(r)
		request.Authentication = d.readInternedDigest(r)
	}
	if flags&flagTarget != 0 {
		request.Route = d.readInternedText(r)
		request.Model = d.readInternedText(r)
	}
	r.ReadFull(request.ID[:])
	request.Fingerprint, request.CostUnits = r.Uint64(), r.Int()
}

func (d *decoder) readOutcome(r *binenc.Reader, flags uint64) {
	last := &d.previous
	label := last.Verdict.Label
	if flags&flagLabel != 0 {
		label = readInterned(r, &d.labels, fsm.ReadLabel)
	}
	r.Require(label != nil)
	last.Verdict = fsm.Verdict{
		Allowed:        flags&flagAllowed != 0,
		DecidedAtMs:    d.clusterMs,
		RemainingMilli: r.Int(),
		Label:          label,
	}
	last.BaseRemainingMilli = last.Verdict.RemainingMilli
	if flags&flagBaseDiffers != 0 {
		last.BaseRemainingMilli = r.Int()
	}
	if !last.Verdict.Allowed {
		last.Verdict.RetryAfterMs = r.Int()
	}
	last.Replayed, last.ReplayOf = flags&flagReplayed != 0, 0
	if last.Replayed {
		last.ReplayOf = d.nextPosition - r.Uint()
		last.Verdict.DecidedAtMs -= r.Int()
	}
	if flags&flagEntitlement != 0 {
		last.Entitlement = d.readInternedDigest(r)
	}
	if flags&flagRuleMatches != 0 {
		last.Request.RuleMatches = fsm.RuleMatches(d.readInternedText(r))
	}
	if flags&flagRuleOutcomes != 0 {
		last.RuleOutcomes = fsm.RuleOutcomes(d.readInternedText(r))
	}
	last.ReadExtras(r, flags&flagExtras != 0)
}

func (d *decoder) readInternedDigest(r *binenc.Reader) fsm.Digest {
	return readInterned(r, &d.digests, readDigest)
}

func (d *decoder) readInternedText(r *binenc.Reader) string {
	return readInterned(r, &d.texts, (*binenc.Reader).Text)
}

func readDigest(r *binenc.Reader) (digest fsm.Digest) {
	r.ReadFull(digest[:])
	return digest
}

// readInterned reads a reference written by appendReference and returns its value. Reference zero is followed
// by a new value, which is decoded with read and added to dictionary.
func readInterned[T any](r *binenc.Reader, dictionary *[]T, read func(*binenc.Reader) T) (value T) {
	number := r.Uint()
	r.Require(number <= uint64(len(*dictionary)))
	switch {
	case r.Err() != nil:
	case number == 0:
		value = read(r)
		*dictionary = append(*dictionary, value)
	default:
		value = (*dictionary)[number-1]
	}
	return value
}
