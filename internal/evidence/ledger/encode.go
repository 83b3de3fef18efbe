package ledger

import (
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
)

// An encoded record starts with these flags as a varint. The seven most common flags come first so that they
// fit in one byte. A field whose flag is unset has the same value as in the previous decision.
const (
	flagAllowed = 1 << iota
	flagClock
	flagTenant
	flagLabel
	flagTarget
	flagCredentials
	flagBaseDiffers
	flagReplayed
	flagEntitlement
	flagChange
	flagExtras
	flagRuleMatches
	flagRuleOutcomes
	// flagVersion2 indicates that the record ends with its Fields.
	flagVersion2
)

// callerDigests are the scope and principal digests of a request, which are interned as a pair.
type callerDigests struct{ scope, principal fsm.Digest }

// encoder encodes the records of one segment with dictionary compression. The first use of a value is written
// as reference zero followed by the value. Later uses are written as its 1-based dictionary index.
type encoder struct {
	// callers is the dictionary of callerDigests. A caller's reference is its row index plus one.
	callers table.Table[struct{}]
	digests map[fsm.Digest]uint32
	labels  map[*fsm.Label]uint32
	texts   map[string]uint32

	// The values in the previous record.
	clusterMs, calendarMs                                int64
	tenant, apiKey, session, authentication, entitlement fsm.Digest
	label                                                *fsm.Label
	ruleMatches                                          fsm.RuleMatches
	ruleOutcomes                                         fsm.RuleOutcomes
	route, model                                         string
}

func newEncoder() *encoder {
	return &encoder{
		digests: map[fsm.Digest]uint32{},
		labels:  map[*fsm.Label]uint32{}, texts: map[string]uint32{},
	}
}

// reset prepares the encoder for a new segment, and reuses the memory of its maps.
func (e *encoder) reset() {
	clear(e.digests)
	clear(e.labels)
	clear(e.texts)
	*e = encoder{digests: e.digests, labels: e.labels, texts: e.texts}
}

func (e *encoder) countEntries() int {
	return e.callers.Len() + len(e.digests) + len(e.labels) + len(e.texts)
}

func (e *encoder) appendRecord(buf []byte, record *fsm.Record) []byte {
	flags := e.computeFlags(record)
	buf = binenc.AppendUint(buf, flags)
	if flags&flagClock != 0 {
		buf = binenc.AppendInt(buf, record.ClusterMs-e.clusterMs)
		buf = binenc.AppendInt(buf, (record.CalendarMs-record.ClusterMs)-(e.calendarMs-e.clusterMs))
		e.clusterMs, e.calendarMs = record.ClusterMs, record.CalendarMs
	}
	if record.Change != nil {
		buf = record.Change.Append(buf)
	} else {
		buf = e.appendOutcome(e.appendRequest(buf, flags, &record.Decision.Request), flags, record)
	}
	if flags&flagVersion2 != 0 {
		buf = record.AppendFields(buf)
	}
	return buf
}

func (e *encoder) computeFlags(record *fsm.Record) uint64 {
	flags := flagIf(flagClock, record.ClusterMs != e.clusterMs || record.CalendarMs != e.calendarMs) |
		flagIf(flagVersion2, record.Version() == 2)
	if record.Change != nil {
		return flags | flagChange
	}
	decision, request := &record.Decision, &record.Decision.Request
	credentialsDiffer := request.APIKey != e.apiKey || request.Session != e.session ||
		request.Authentication != e.authentication
	return flags | flagIf(flagAllowed, decision.Verdict.Allowed) |
		flagIf(flagTenant, request.Tenant != e.tenant) |
		flagIf(flagLabel, decision.Verdict.Label != e.label) |
		flagIf(flagTarget, request.Route != e.route || request.Model != e.model) |
		flagIf(flagCredentials, credentialsDiffer) |
		flagIf(flagBaseDiffers, decision.BaseRemainingMilli != decision.Verdict.RemainingMilli) |
		flagIf(flagReplayed, decision.Replayed) |
		flagIf(flagRuleMatches, request.RuleMatches != e.ruleMatches) |
		flagIf(flagRuleOutcomes, decision.RuleOutcomes != e.ruleOutcomes) |
		flagIf(flagExtras, decision.HasExtras()) |
		flagIf(flagEntitlement, decision.Entitlement != e.entitlement)
}

func flagIf(flag uint64, set bool) uint64 {
	if set {
		return flag
	}
	return 0
}

func (e *encoder) appendRequest(buf []byte, flags uint64, request *fsm.Request) []byte {
	buf = e.appendCaller(buf, request)
	if flags&flagTenant != 0 {
		buf, e.tenant = e.appendDigest(buf, &request.Tenant), request.Tenant
	}
	if flags&flagCredentials != 0 {
		buf = e.appendDigest(buf, &request.APIKey)
		buf = e.appendDigest(buf, &request.Session)
		buf = e.appendDigest(buf, &request.Authentication)
		e.apiKey, e.session, e.authentication = request.APIKey, request.Session, request.Authentication
	}
	if flags&flagTarget != 0 {
		buf = e.appendText(e.appendText(buf, request.Route), request.Model)
		e.route, e.model = request.Route, request.Model
	}
	buf = binenc.AppendUint64(append(buf, request.ID[:]...), request.Fingerprint)
	return binenc.AppendInt(buf, request.CostUnits)
}

func (e *encoder) appendOutcome(buf []byte, flags uint64, record *fsm.Record) []byte {
	decision := &record.Decision
	if flags&flagLabel != 0 {
		var isNew bool
		buf, isNew = appendReference(buf, e.labels, decision.Verdict.Label)
		if isNew {
			buf = decision.Verdict.Label.Append(buf)
		}
		e.label = decision.Verdict.Label
	}
	buf = binenc.AppendInt(buf, decision.Verdict.RemainingMilli)
	if flags&flagBaseDiffers != 0 {
		buf = binenc.AppendInt(buf, decision.BaseRemainingMilli)
	}
	if !decision.Verdict.Allowed {
		buf = binenc.AppendInt(buf, decision.Verdict.RetryAfterMs)
	}
	if decision.Replayed {
		buf = binenc.AppendUint(buf, record.Number-decision.ReplayOf)
		buf = binenc.AppendInt(buf, record.ClusterMs-decision.Verdict.DecidedAtMs)
	}
	if flags&flagEntitlement != 0 {
		buf, e.entitlement = e.appendDigest(buf, &decision.Entitlement), decision.Entitlement
	}
	if flags&flagRuleMatches != 0 {
		buf, e.ruleMatches = e.appendText(buf, string(decision.Request.RuleMatches)), decision.Request.RuleMatches
	}
	if flags&flagRuleOutcomes != 0 {
		buf, e.ruleOutcomes = e.appendText(buf, string(decision.RuleOutcomes)), decision.RuleOutcomes
	}
	if flags&flagExtras != 0 {
		buf = decision.AppendExtras(buf)
	}
	return buf
}

func (e *encoder) appendCaller(buf []byte, request *fsm.Request) []byte {
	key := request.CallerKey()
	if position, isKnown := e.callers.Find(&key); isKnown {
		return binenc.AppendCount(buf, position+1)
	}
	e.callers.Put(&key, struct{}{})
	return append(append(binenc.AppendCount(buf, 0), request.Scope[:]...), request.Principal[:]...)
}

func (e *encoder) appendDigest(buf []byte, digest *fsm.Digest) []byte {
	buf, isNew := appendReference(buf, e.digests, *digest)
	if isNew {
		buf = append(buf, digest[:]...)
	}
	return buf
}

func (e *encoder) appendText(buf []byte, text string) []byte {
	buf, isNew := appendReference(buf, e.texts, text)
	if isNew {
		buf = binenc.AppendBytes(buf, text)
	}
	return buf
}

// appendReference appends the 1-based index of value in dictionary. If value is new, it adds value to
// dictionary and appends zero, and the caller must append the value itself.
func appendReference[T comparable](buf []byte, dictionary map[T]uint32, value T) (_ []byte, isNew bool) {
	number := dictionary[value]
	if number == 0 {
		dictionary[value] = uint32(len(dictionary) + 1)
	}
	return binenc.AppendUint(buf, uint64(number)), number == 0
}
