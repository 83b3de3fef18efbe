package history

import (
	"math"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// Never is the end time of an operation whose outcome is unknown.
const Never = time.Duration(math.MaxInt64)

// History is everything that one run observed.
type History struct {
	Seed uint64
	// Scenario is Standard if empty.
	Scenario Scenario
	// Policy is the policy that was active before the first attempt.
	Policy      Policy
	Customers   []Customer
	Attempts    []Attempt
	Settlements []Settlement
	Changes     []Change
	Floods      []Flood
	Faults      []Fault
	Polls       []Poll
	Ledgers     []Ledger
	// Incidents are the node failures that the harness detected during the run.
	Incidents []Incident
	// Members are the nodes that must serve again after Healed, the time at which the last fault was reverted.
	Members []string
	Healed  time.Duration
	End     time.Duration
}

// Span is the interval from just before a request was sent to just after its response arrived.
type Span struct {
	Start, End time.Duration
}

// Request is a consume request. ID is unique within a run.
type Request struct {
	Tenant, Principal, ID string
	CostUnits             int64
	Reserve               bool `json:",omitzero"`
}

// Settlement is one response to settling the reservation ID at CostUnits. Only one reservation is open at a time, and
// its responses are recorded in order.
type Settlement struct {
	ID        string
	CostUnits int64
	Response  api.Settlement `json:"Answer"`
}

// Result classifies the response to an attempt.
type Result string

// The results of an attempt.
const (
	// Decided is a response with a verdict.
	Decided Result = "decided"
	// Uncharged is an ERROR with may_have_charged: false, or a failure to connect.
	Uncharged Result = "uncharged"
	// Unknown is an ERROR that may have charged, or a missing response.
	Unknown Result = "unknown"
	// IDReused is the rejection of a known id with different contents.
	IDReused Result = "id-reused"
	// Malformed is a response that the API does not allow.
	Malformed Result = "malformed"
)

// Attempt is one transmission of a request to one node.
type Attempt struct {
	Span
	Request
	Node string
	// Altered is set if the id had already passed and was sent again with a different cost.
	Altered bool
	Result  Result
	Verdict api.Verdict `json:",omitzero"`
	// TableFull is set for an ERROR caused by a full table.
	TableFull bool `json:",omitzero"`
	// Detail describes the response or error if there is no verdict.
	Detail string `json:",omitzero"`
}

// Change is an admin write that took effect or, if Span.End is Never, may have. Exactly one of Policy and Entitlement
// is set.
type Change struct {
	Span
	// AtMs is the cluster time at which the change took effect, or 0 if it is unknown.
	AtMs        int64
	Policy      *Policy      `json:",omitzero"`
	Entitlement *Entitlement `json:",omitzero"`
}

// Entitlement assigns Tier to a principal, or to the tenant if Principal is empty.
type Entitlement struct {
	Tenant, Principal, Tier string
}

// Fault is one injected fault. Span lasts until it was reverted.
type Fault struct {
	Span
	Kind   string
	Detail string
}

// Incident is a node's incorrect reaction to a fault, or an unexpected exit.
type Incident struct {
	At   time.Duration
	Text string
}

// Poll is one round of status requests to all members.
type Poll struct {
	Span
	Nodes []api.NodeStatus
	// Complete is set if every member responded.
	Complete bool
}

// Ledger is one node's evidence at the end of the run.
type Ledger struct {
	Node    string
	Size    uint64
	Root    string
	Records []Record
	// Level is the highest cluster level that a record sets, or 0.
	Level uint64
	// Calendar has an entry for each change of offset between decisions.
	Calendar []CalendarSetting
}

// Record has the fields of a ledger record that the checkers compare.
type Record struct {
	Position        uint64
	Receipt         string
	IsDecision      bool
	RequestIDSHA256 string
	Outcome         string
	Replayed        bool
}
