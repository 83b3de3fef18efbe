package fsm

// ChangeKind is the operation of a Change. The values are persisted and are never reused.
type ChangeKind uint8

// The change kinds, grouped by subject.
const (
	// Cluster and access control.

	// Bootstrap sets the initial signing keys and API tokens. It takes effect only once.
	Bootstrap ChangeKind = 1
	// RecordMembership records a request to change the Raft membership, or its outcome.
	// It modifies no other state.
	RecordMembership ChangeKind = 6
	// Sync modifies no state and emits no record. A Done result proves that the proposal's
	// View is the latest.
	Sync ChangeKind = 7
	// CheckIdempotencyKey precedes, and StoreIdempotencyKey follows, an operation that Raft
	// performs outside the state machine. Once the store is Done, the check is Replayed.
	CheckIdempotencyKey ChangeKind = 16
	StoreIdempotencyKey ChangeKind = 17
	// SetTokens adds, replaces or revokes API tokens.
	SetTokens ChangeKind = 32
	// RaiseLevel raises the cluster level.
	RaiseLevel ChangeKind = 34
	// RecordRestore is never proposed. It is the first record of a restored cluster.
	RecordRestore ChangeKind = 35
	// SetRecordSecret sets the key that blinds records, unless one is set. It emits no record.
	SetRecordSecret ChangeKind = 36

	// Policy.

	// SetPolicy activates a signed policy.
	SetPolicy ChangeKind = 2
	// RotatePolicyKeys replaces the keys that may sign a policy.
	RotatePolicyKeys ChangeKind = 33

	// Entitlements.

	// SetEntitlement assigns a tier to a tenant or principal.
	SetEntitlement ChangeKind = 3
	// RemoveEntitlement returns a principal to its tenant's tier, or a tenant to the default tier.
	RemoveEntitlement ChangeKind = 8
	// BeginImport opens an import of entitlements. At most one import is open at a time.
	BeginImport ChangeKind = 9
	// StageImport adds entitlements to the open import without activating them.
	StageImport ChangeKind = 10
	// CommitImport atomically activates all entitlements staged since BeginImport.
	CommitImport ChangeKind = 11
	// AbortImport discards the open import. ImportIdleTimeoutMs has the same effect.
	AbortImport ChangeKind = 12
	// ListEntitlements returns one page of active entitlements, optionally of one tenant.
	// It modifies no state and emits no record.
	ListEntitlements ChangeKind = 13

	// API keys.

	// AddKeys atomically adds API keys.
	AddKeys ChangeKind = 4
	// RevokeKey permanently revokes one API key.
	RevokeKey ChangeKind = 5
	// RevokeKeys revokes a batch of API keys. Its record has the kind RevokeKey.
	RevokeKeys ChangeKind = 14
	// PurgeKeys replaces the revoked API keys in one range of IDs with tombstones.
	PurgeKeys ChangeKind = 15

	// Rules. The first line of the record's Text starts with the name of the restriction or
	// backend. From level 2 on, the record's Fields hold the same data in structured form.

	// AddRestriction adds, extends or replaces a restriction. The rest of its record's Text is the rule.
	AddRestriction ChangeKind = 48
	// RenewRestriction sets the expiry time of a restriction.
	RenewRestriction ChangeKind = 49
	// LiftRestriction ends a restriction immediately.
	LiftRestriction ChangeKind = 50
	// ReportBackend supplies a backend's metrics to the rules that have feedback from it.
	ReportBackend ChangeKind = 51
	// EndRestriction is never proposed. It records that a restriction expired, or that a new
	// policy uses its name.
	EndRestriction ChangeKind = 52
)

// changeLevels maps each ChangeKind that is unavailable at InitialLevel to its minimum level.
var changeLevels = map[ChangeKind]uint64{
	RevokeKeys: 2, PurgeKeys: 2, CheckIdempotencyKey: 2, StoreIdempotencyKey: 2, SetRecordSecret: 2,
}

// MinLevel returns the lowest cluster level at which the change can be proposed. It does not
// include the MinLevel of a policy or rule that the change contains.
func (c *Change) MinLevel() uint64 { return max(changeLevels[c.Kind], c.Fields.minLevel()) }
