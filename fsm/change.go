package fsm

import (
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Change is an administrative command. Only the fields that its Kind uses are set.
type Change struct {
	Kind ChangeKind
	// Token is the name of the API token that submitted the change, or empty if a node originated it.
	Token string
	// Nonce, if nonzero, distinguishes a retransmission of this change from a new change with equal
	// contents.
	Nonce  uint64
	Fields Fields

	Tokens       []Token             // Bootstrap, SetTokens
	Rotation     KeyRotation         // RotatePolicyKeys
	Level        uint64              // RaiseLevel
	RecordSecret RecordSecret        // SetRecordSecret
	PolicyKeys   []ed25519.PublicKey // Bootstrap
	Envelope     []byte              // SetPolicy
	Entitlement  Entitlement         // SetEntitlement, RemoveEntitlement, ListEntitlements
	Cursor       uint64              // ListEntitlements
	ImportID     string              // BeginImport, StageImport, CommitImport, AbortImport
	Entitlements []Entitlement       // StageImport
	Keys         []APIKey            // AddKeys
	KeyID        string              // RevokeKey
	KeyIDs       []string            // RevokeKeys
	Purge        KeyPurge            // PurgeKeys
	Rule         RuleChange          // AddRestriction, RenewRestriction, LiftRestriction, ReportBackend
	Description  string              // RecordMembership, CheckIdempotencyKey, StoreIdempotencyKey
}

// Entitlement assigns a tier to a principal or, if PrincipalID is empty, to an entire tenant.
type Entitlement struct {
	TenantID    string
	PrincipalID string
	Tier        string
}

func (c *Change) appendTo(buf []byte) []byte {
	buf = binenc.AppendUint(binenc.AppendBytes(append(buf, byte(c.Kind)), c.Token), c.Nonce)
	switch c.Kind {
	case Bootstrap:
		buf = appendList(appendPolicyKeys(buf, c.PolicyKeys), c.Tokens, (*Token).appendTo)
	case SetTokens:
		buf = appendList(buf, c.Tokens, (*Token).appendTo)
	case RotatePolicyKeys:
		buf = c.Rotation.appendTo(buf)
	case RaiseLevel:
		buf = binenc.AppendUint(buf, c.Level)
	case SetRecordSecret:
		buf = append(buf, c.RecordSecret[:]...)
	case SetPolicy:
		buf = binenc.AppendBytes(buf, c.Envelope)
	case SetEntitlement, RemoveEntitlement:
		buf = c.Entitlement.appendTo(buf)
	case ListEntitlements:
		buf = binenc.AppendUint(c.Entitlement.appendTo(buf), c.Cursor)
	case BeginImport, StageImport, CommitImport, AbortImport:
		buf = appendList(binenc.AppendBytes(buf, c.ImportID), c.Entitlements, (*Entitlement).appendTo)
	case AddKeys:
		buf = appendList(buf, c.Keys, (*APIKey).appendTo)
	case RevokeKey:
		buf = binenc.AppendBytes(buf, c.KeyID)
	case RevokeKeys:
		buf = appendList(buf, c.KeyIDs, func(id *string, buf []byte) []byte { return binenc.AppendBytes(buf, *id) })
	case PurgeKeys:
		buf = c.Purge.appendTo(buf)
	case AddRestriction, RenewRestriction, LiftRestriction, ReportBackend:
		buf = c.Rule.appendTo(buf)
	case RecordMembership, CheckIdempotencyKey, StoreIdempotencyKey:
		buf = binenc.AppendBytes(buf, c.Description)
	}
	return buf
}

// readChange returns ErrNewerFormat for a kind or level that this build does not know.
func readChange(r *binenc.Reader) (*Change, error) {
	change := &Change{Kind: ChangeKind(r.Byte()), Token: r.Text(), Nonce: r.Uint()}
	switch change.Kind {
	case Bootstrap:
		change.PolicyKeys, change.Tokens = readPolicyKeys(r), readList(r, readToken)
	case SetTokens:
		change.Tokens = readList(r, readToken)
	case RotatePolicyKeys:
		change.Rotation = readKeyRotation(r)
	case RaiseLevel:
		if change.Level = r.Uint(); change.Level > MaxLevel {
			return nil, fmt.Errorf("level %d: %w", change.Level, ErrNewerFormat)
		}
	case SetRecordSecret:
		change.RecordSecret = readRecordSecret(r)
	case SetPolicy:
		change.Envelope = slices.Clone(r.Bytes())
	case SetEntitlement, RemoveEntitlement:
		change.Entitlement = readEntitlement(r)
	case ListEntitlements:
		change.Entitlement, change.Cursor = readEntitlement(r), r.Uint()
	case BeginImport, StageImport, CommitImport, AbortImport:
		change.ImportID, change.Entitlements = r.Text(), readList(r, readEntitlement)
		r.Require(change.ImportID != "" && len(change.Entitlements) <= MaxStageBatchSize)
	case AddKeys:
		change.Keys = readList(r, readAPIKey)
	case RevokeKey:
		change.KeyID = r.Text()
	case RevokeKeys:
		change.KeyIDs = readList(r, (*binenc.Reader).Text)
		r.Require(len(change.KeyIDs) <= MaxRevokeBatchSize)
	case PurgeKeys:
		change.Purge = readKeyPurge(r)
	case AddRestriction, RenewRestriction, LiftRestriction, ReportBackend:
		change.Rule = readRuleChange(r)
	case RecordMembership, CheckIdempotencyKey, StoreIdempotencyKey:
		change.Description = r.Text()
	case Sync:
	default:
		if r.Err() == nil {
			return nil, fmt.Errorf("change kind %d: %w", change.Kind, ErrNewerFormat)
		}
	}
	return change, nil
}

func (e *Entitlement) appendTo(buf []byte) []byte {
	buf = binenc.AppendBytes(buf, e.TenantID)
	buf = binenc.AppendBytes(buf, e.PrincipalID)
	return binenc.AppendBytes(buf, e.Tier)
}

func readEntitlement(r *binenc.Reader) Entitlement {
	return Entitlement{TenantID: r.Text(), PrincipalID: r.Text(), Tier: r.Text()}
}
