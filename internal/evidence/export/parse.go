package export

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// ErrUnreadable is wrapped by the error for a line that is not valid JSON or has an unknown kind.
var ErrUnreadable = errors.New("not a valid export line")

// Line is one parsed line of an export.
type Line struct {
	Kind string
	// Record is complete for a decision, settlement, change or policy. For api.KindError, only its Number, Receipt
	// and CalendarMs are set.
	Record fsm.Record
	// Error is set for api.KindError, and Trailer for api.KindTrailer.
	Error   *ledger.ErrorEntry
	Trailer *api.PageTrailer
}

// Parser parses export lines. The zero value is ready to use. It is not safe for concurrent use.
type Parser struct {
	decoded         lineJSON
	input, rendered []byte
}

// lineJSON overrides the map[string]any members of api.Record, which would round 64-bit integers to float64.
type lineJSON struct {
	api.Record
	Fields        map[string]jsontext.Value `json:"fields"`
	RequestFields map[string]jsontext.Value `json:"request_fields"`
	OutcomeFields map[string]jsontext.Value `json:"outcome_fields"`
}

// Parse decodes text into line. To detect tampering, it renders the decoded record again, compares the result with
// text, and recomputes the receipt. An error that does not wrap ErrUnreadable means that the record at position
// line.Record.Number has been modified.
func (p *Parser) Parse(text string, line *Line) error {
	decoded := p.decodeLine(text)
	*line = Line{Kind: decoded.Kind, Record: fsm.Record{
		Number: decoded.Position, Receipt: parseDigestOrZero(decoded.ReceiptSHA256),
		CalendarMs: decoded.TimeMs, ClusterMs: decoded.ClusterTimeMs,
	}}
	record := &line.Record
	computeReceipt := record.ComputeReceipt
	switch line.Kind {
	case api.KindTrailer:
		line.Trailer = new(api.PageTrailer)
		if err := json.Unmarshal(p.input, line.Trailer, json.RejectUnknownMembers(true)); err != nil {
			return fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		return nil
	case api.KindDecision, api.KindSettlement:
		record.Decision = decoded.buildDecision()
		p.rendered = appendRecord(p.rendered[:0], line.Kind, record)
	case api.KindChange, api.KindPolicy:
		record.Change = decoded.buildChange()
		p.rendered = appendRecord(p.rendered[:0], line.Kind, record)
	case api.KindError:
		line.Error = decoded.buildErrorEntry()
		computeReceipt = line.Error.ComputeReceipt
		p.rendered = appendError(p.rendered[:0], line.Error)
	default:
		return fmt.Errorf(`%w: expected one JSON object with a known "kind"`, ErrUnreadable)
	}
	if text != string(p.rendered) {
		if err := compareMembers(text, p.rendered); err != nil {
			return err
		}
	}
	if computeReceipt() != record.Receipt {
		return errors.New("its fields do not hash to its receipt")
	}
	return nil
}

// decodeLine decodes as many members of text as possible, so that a finding can name the record even if the line is
// invalid. It ignores decoding errors, because Parse rejects such a line when it compares it with the rendered one.
func (p *Parser) decodeLine(text string) *lineJSON {
	p.input, p.decoded = append(p.input[:0], text...), lineJSON{}
	allowDuplicates := jsontext.AllowDuplicateNames(true)
	if json.Unmarshal(p.input, &p.decoded, allowDuplicates) != nil {
		// This slower mode continues after a member of the wrong type.
		_ = json.Unmarshal(p.input, &p.decoded, allowDuplicates, jsonv1.ReportErrorsWithLegacySemantics(true))
	}
	return &p.decoded
}

func (l *lineJSON) buildDecision() fsm.Decision {
	fingerprint, _ := strconv.ParseUint(l.Fingerprint, 16, 64)
	policy := fsm.PolicyRef{
		Version: l.PolicyVersion,
		SHA256:  parseDigestOrZero(l.PolicySHA256),
		Receipt: parseDigestOrZero(l.RatePolicyAuthorityReceiptSHA256),
	}
	decision := fsm.Decision{
		Request: fsm.Request{
			ID: parseDigestOrZero(l.RequestIDSHA256), Scope: parseDigestOrZero(l.ScopeIDSHA256),
			Tenant: parseDigestOrZero(l.TenantIDSHA256), Principal: parseDigestOrZero(l.PrincipalIDSHA256),
			APIKey: parseDigestOrZero(l.APIKeyIDSHA256), Session: parseDigestOrZero(l.SessionIDSHA256),
			Authentication: parseDigestOrZero(l.AuthenticationReceiptSHA256), Fields: parseFields(l.RequestFields),
			Route: l.Route, Model: l.Model, CostUnits: l.CostUnits, Fingerprint: fingerprint,
		},
		Verdict: fsm.Verdict{
			Allowed: l.Outcome == api.OutcomePass, RemainingMilli: l.RemainingMilliunits,
			DecidedAtMs: l.DecidedAtMs, RetryAfterMs: l.RetryAfterMs, DelayMs: l.DelayMs,
			Label: &fsm.Label{
				Policy: policy, Tier: l.Tier, Limit: l.Limit, WouldDeny: l.WouldDeny, CapacityUnits: l.CapacityUnits,
				FullRefillMs: l.FullRefillMs, IdempotencyWindowMs: l.IdempotencyWindowMs,
			},
		},
		Settlement: fsm.Settlement{
			Reservation: l.Reservation, ReservedUnits: l.ReservedUnits, RefundedMilli: l.RefundedMilliunits,
		},
		Replayed: l.Replayed, ReplayOf: l.ReplayOf, BaseRemainingMilli: l.BaseRemainingMilliunits,
		Entitlement: parseDigestOrZero(l.EntitlementReceiptSHA256), Fields: parseFields(l.OutcomeFields),
	}
	if l.Screening != nil {
		decision.Request.RuleMatches, decision.RuleOutcomes = parseRuleMatches(l.Screening)
	}
	if l.Kind == api.KindSettlement {
		decision.Request.Kind, decision.Verdict.Allowed = fsm.Settle, true
	} else if l.Reserve {
		decision.Request.Kind = fsm.Reserve
	}
	return decision
}

func (l *lineJSON) buildChange() *fsm.ChangeRecord {
	change := &fsm.ChangeRecord{
		Kind: parseChangeKind(l.Change), Token: l.Token, Text: l.Text, Fields: parseFields(l.Fields),
	}
	for _, subject := range l.Subjects {
		change.Subjects = append(change.Subjects, fsm.Subject{
			Tenant: parseDigestOrZero(subject.TenantIDSHA256), Principal: parseDigestOrZero(subject.PrincipalIDSHA256),
			Scope: parseDigestOrZero(subject.ScopeIDSHA256), APIKey: parseDigestOrZero(subject.APIKeyIDSHA256),
		})
	}
	return change
}

func (l *lineJSON) buildErrorEntry() *ledger.ErrorEntry {
	return &ledger.ErrorEntry{
		ErrorRecord: ledger.ErrorRecord{
			ID: parseDigestOrZero(l.RequestIDSHA256), Scope: parseDigestOrZero(l.ScopeIDSHA256),
			Tenant: parseDigestOrZero(l.TenantIDSHA256), Principal: parseDigestOrZero(l.PrincipalIDSHA256),
			Policy: parseDigestOrZero(l.PolicySHA256), Type: l.ErrorType, MayHaveCharged: l.MayHaveCharged,
		},
		Node: l.Node, Sequence: l.Position, AtMs: l.TimeMs, Dropped: l.Dropped,
		Previous: parseDigestOrZero(l.PreviousSHA256), Receipt: parseDigestOrZero(l.ReceiptSHA256),
	}
}

// parseChangeKind is the inverse of formatChangeKind.
func parseChangeKind(name string) fsm.ChangeKind {
	for kind, kindName := range changeNames {
		if kindName == name {
			return kind
		}
	}
	number, _ := strconv.ParseUint(name, 10, 8)
	return fsm.ChangeKind(number)
}

func parseDigestOrZero(text string) fsm.Digest {
	if digest, ok := fsm.ParseDigest(text); ok {
		return digest
	}
	return fsm.Digest{}
}

// compareMembers returns an error unless text and rendered have the same members. It ignores member order,
// whitespace and string escaping, so that a line still verifies after a JSON tool has reformatted it.
func compareMembers(text string, rendered []byte) error {
	var actual, expected map[string]jsontext.Value
	if err := errors.Join(json.Unmarshal([]byte(text), &actual), json.Unmarshal(rendered, &expected)); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		value, present := actual[name]
		if !present {
			return fmt.Errorf("the field %q is missing", name)
		}
		if canonicalizeValue(value) != canonicalizeValue(expected[name]) {
			return fmt.Errorf("the field %q is inconsistent with the other fields", name)
		}
		delete(actual, name)
	}
	if len(actual) > 0 {
		return fmt.Errorf("the field %.80q was added", slices.Min(slices.Collect(maps.Keys(actual))))
	}
	return nil
}

func canonicalizeValue(value jsontext.Value) string {
	// The value has just been parsed, so this cannot fail.
	_ = value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	return string(value)
}
