package export

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

const (
	decisionSchema = `,"schema_version":"aidefend.rate-decision.v3","control":"AID-I-003.002"`
	tierSchema     = `,"tier_schema_version":"aidefend.trust-tier-rate.v1"`
)

var changeNames = map[fsm.ChangeKind]string{
	fsm.RemoveEntitlement: "remove_entitlement",
	fsm.BeginImport:       "begin_import",
	fsm.StageImport:       "stage_import",
	fsm.CommitImport:      "commit_import",
	fsm.AbortImport:       "abort_import",
	fsm.AddRestriction:    "add_restriction",
	fsm.RenewRestriction:  "renew_restriction",
	fsm.LiftRestriction:   "lift_restriction",
	fsm.EndRestriction:    "end_restriction",
	fsm.ReportBackend:     "backend_report",
	fsm.Bootstrap:         "form",
	fsm.SetPolicy:         "policy",
	fsm.SetEntitlement:    "entitlement",
	fsm.AddKeys:           "add_keys",
	fsm.RevokeKey:         "revoke_key",
	fsm.PurgeKeys:         "purge_keys",
	fsm.RecordMembership:  "membership",
	fsm.SetTokens:         "tokens",
	fsm.RotatePolicyKeys:  "policy_keys",
	fsm.RaiseLevel:        "level",
	fsm.RecordRestore:     "restore",
}

// formatChangeKind returns the name of kind, or its number if it has no name.
func formatChangeKind(kind fsm.ChangeKind) string {
	if name, ok := changeNames[kind]; ok {
		return name
	}
	return strconv.Itoa(int(kind))
}

// jsonObject is a JSON object under construction. Lines are rendered without reflection, because a node and a
// verifier each render hundreds of thousands per second.
type jsonObject []byte

func (o jsonObject) addRaw(text string) jsonObject { return append(o, text...) }

// addKey appends a comma and the member name, which must not need escaping.
func (o jsonObject) addKey(name string) jsonObject {
	return append(append(append(o, ',', '"'), name...), '"', ':')
}

func (o jsonObject) addInt(name string, n int64) jsonObject {
	return strconv.AppendInt(o.addKey(name), n, 10)
}

func (o jsonObject) addUint(name string, n uint64) jsonObject {
	return strconv.AppendUint(o.addKey(name), n, 10)
}

func (o jsonObject) addBool(name string, b bool) jsonObject {
	return strconv.AppendBool(o.addKey(name), b)
}

func (o jsonObject) addString(name, text string) jsonObject {
	// AppendQuote only fails for invalid UTF-8, which records do not contain.
	quoted, _ := jsontext.AppendQuote([]byte(o.addKey(name)), text)
	return quoted
}

func (o jsonObject) addHex(name string, value []byte) jsonObject {
	return append(hex.AppendEncode(append(o.addKey(name), '"'), value), '"')
}

// addDigest appends digest in hex, or null if it is zero.
func (o jsonObject) addDigest(name string, digest *fsm.Digest) jsonObject {
	if digest.IsZero() {
		return o.addKey(name).addRaw("null")
	}
	return o.addHex(name, digest[:])
}

// startLine appends the opening brace and the members that every record line starts with.
func startLine(buf []byte, kind string, position uint64, receipt *fsm.Digest, timeMs int64) jsonObject {
	return jsonObject(buf).addRaw(`{"kind":"`).
		addRaw(kind).
		addRaw(`"`).
		addUint("position", position).
		addDigest("receipt_sha256", receipt).
		addInt("time_ms", timeMs)
}

// appendRecord appends the line for record, without a newline.
func appendRecord(buf []byte, kind string, record *fsm.Record) []byte {
	o := startLine(buf, kind, record.Number, &record.Receipt, record.CalendarMs)
	o = o.addInt("cluster_time_ms", record.ClusterMs)
	if record.Change != nil {
		return o.addChange(record.Change).addFields("fields", record.Change.Fields).addRaw("}")
	}
	decision := &record.Decision
	return o.addRateDecision(decision).
		addTrustTier(record).
		addRequestDetails(decision).
		addOptionalMembers(decision).
		addRuleMatches(decision).
		addFields("request_fields", decision.Request.Fields).
		addFields("outcome_fields", decision.Fields).
		addRaw("}")
}

// addRateDecision appends the members of the aidefend.rate-decision schema.
func (o jsonObject) addRateDecision(decision *fsm.Decision) jsonObject {
	switch {
	case decision.Request.Kind == fsm.Settle:
		// A settlement is not an admission decision, so it declares neither schema.
	case decision.Verdict.Allowed:
		o = o.addRaw(decisionSchema+tierSchema).addString("outcome", api.OutcomePass)
	default:
		o = o.addRaw(decisionSchema+tierSchema).addString("outcome", api.OutcomeFail)
	}
	policy := &decision.Verdict.Label.Policy
	return o.addDigest("request_id_sha256", &decision.Request.ID).addDigest("scope_id_sha256", &decision.Request.Scope).
		addDigest("policy_sha256", &policy.SHA256).
		addInt("policy_version", policy.Version).addInt("cost_units", decision.Request.CostUnits).
		addInt("remaining_units", decision.Verdict.RemainingMilli/bucket.MilliPerUnit).
		addInt("remaining_milliunits", decision.Verdict.RemainingMilli).
		addInt("decided_at_ms", decision.Verdict.DecidedAtMs).addBool("replayed", decision.Replayed)
}

// addTrustTier appends the members of the aidefend.trust-tier-rate schema. One policy serves as both its tier
// policy and its rate policy.
func (o jsonObject) addTrustTier(record *fsm.Record) jsonObject {
	decision, label := &record.Decision, record.Decision.Verdict.Label
	return o.addDigest("tenant_id_sha256", &decision.Request.Tenant).
		addDigest("principal_id_sha256", &decision.Request.Principal).
		addString("tier", label.Tier).
		addDigest("tier_policy_sha256", &label.Policy.SHA256).
		addInt("tier_policy_version", label.Policy.Version).
		addString("rate_policy_ref", "v"+strconv.FormatInt(label.Policy.Version, 10)+"/"+label.Tier).
		addDigest("rate_policy_sha256", &label.Policy.SHA256).
		addInt("rate_policy_version", label.Policy.Version).
		addDigest("rate_policy_authority_receipt_sha256", &label.Policy.Receipt).
		addDigest("authentication_receipt_sha256", &decision.Request.Authentication).
		addDigest("entitlement_receipt_sha256", &decision.Entitlement).
		addDigest("rate_decision_receipt_sha256", &record.Receipt)
}

// addRequestDetails appends the members that belong to neither schema.
func (o jsonObject) addRequestDetails(decision *fsm.Decision) jsonObject {
	request, label := &decision.Request, decision.Verdict.Label
	var fingerprint [8]byte
	binary.BigEndian.PutUint64(fingerprint[:], request.Fingerprint)
	o = o.addString("route", request.Route).addString("model", request.Model).
		addDigest("api_key_id_sha256", &request.APIKey).
		addDigest("session_id_sha256", &request.Session).addHex("fingerprint", fingerprint[:]).
		addString("limit", label.Limit).
		addInt("capacity_units", label.CapacityUnits).addInt("full_refill_ms", label.FullRefillMs).
		addInt("retry_after_ms", decision.Verdict.RetryAfterMs).
		addInt("idempotency_window_ms", label.IdempotencyWindowMs)
	if decision.Replayed {
		return o.addUint("replay_of", decision.ReplayOf)
	}
	return o.addInt("base_remaining_milliunits", decision.BaseRemainingMilli)
}

// addOptionalMembers appends the members that are omitted when they are zero.
func (o jsonObject) addOptionalMembers(decision *fsm.Decision) jsonObject {
	if decision.Request.Kind == fsm.Reserve {
		o = o.addBool("reserve", true)
	}
	if decision.Verdict.DelayMs != 0 {
		o = o.addInt("delay_ms", decision.Verdict.DelayMs)
	}
	if names := decision.Verdict.Label.WouldDeny; names != "" {
		o = o.addString("would_deny", names)
	}
	if s := &decision.Settlement; decision.Request.Kind == fsm.Settle {
		o = o.addUint("reservation", s.Reservation).
			addInt("reserved_units", s.ReservedUnits).
			addInt("refunded_milliunits", s.RefundedMilli)
	}
	return o
}

// selectLineKind returns the line kind of record. A copy of an earlier policy record uses api.KindPolicy
// instead.
func selectLineKind(record *fsm.Record) string {
	switch {
	case record.Change != nil:
		return api.KindChange
	case record.Decision.Request.Kind == fsm.Settle:
		return api.KindSettlement
	}
	return api.KindDecision
}

func (o jsonObject) addChange(c *fsm.ChangeRecord) jsonObject {
	o = o.addString("change", formatChangeKind(c.Kind)).
		addString("token", c.Token).
		addString("text", c.Text).
		addKey("subjects").
		addRaw("[")
	for i := range c.Subjects {
		o = o.addSeparator(i)
		s, braceIndex := &c.Subjects[i], len(o)
		o = o.addDigest("tenant_id_sha256", &s.Tenant).addDigest("principal_id_sha256", &s.Principal).
			addDigest("scope_id_sha256", &s.Scope).addDigest("api_key_id_sha256", &s.APIKey).addRaw("}")
		o[braceIndex] = '{'
	}
	return o.addRaw("]")
}

func appendError(buf []byte, e *ledger.ErrorEntry) []byte {
	return startLine(buf, api.KindError, e.Sequence, &e.Receipt, e.AtMs).addString("node", e.Node).
		addDigest("previous_sha256", &e.Previous).
		addRaw(decisionSchema).
		addString("outcome", api.OutcomeError).
		addDigest("request_id_sha256", &e.ID).
		addDigest("scope_id_sha256", &e.Scope).
		addDigest("policy_sha256", &e.Policy).
		addString("error_type", e.Type).
		addDigest("tenant_id_sha256", &e.Tenant).
		addDigest("principal_id_sha256", &e.Principal).
		addBool("may_have_charged", e.MayHaveCharged).
		addUint("dropped", e.Dropped).
		addRaw("}")
}
