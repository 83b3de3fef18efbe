package client

import "github.com/quorumgate/quorumgate/api"

// The API's types, so that a program imports this package alone.
type (
	// Request asks whether one request may go ahead. It needs a TenantID, and
	// either CostUnits or a Route. An empty RequestID is filled in.
	Request = api.ConsumeRequest
	// Verdict is the result of a decided request.
	Verdict = api.Verdict
	// Problem says why a request was not decided.
	Problem = api.Problem
	// Status is the cluster as one node sees it.
	Status = api.Status
	// NodeStatus is one node's own report.
	NodeStatus = api.NodeStatus
	// Policy is the policy in force.
	Policy = api.Policy
	// Entitlement puts one principal, or without one a whole tenant, on a tier.
	Entitlement = api.Entitlement
)

// The values of [Problem].Type that a program may want to act on.
const (
	ProblemBadInput        = api.ProblemBadInput
	ProblemUnauthenticated = api.ProblemUnauthenticated
	ProblemForbidden       = api.ProblemForbidden
	ProblemTooLarge        = api.ProblemTooLarge
	ProblemIDReused        = api.ProblemIDReused
	ProblemNeverFits       = api.ProblemCostExceedsCapacity
	ProblemRefused         = api.ProblemChangeRejected
	ProblemNoQuorum        = api.ProblemNoQuorum
	ProblemNoPolicy        = api.ProblemNoPolicy
	ProblemNoRoom          = api.ProblemTableFull
	ProblemOverloaded      = api.ProblemOverloaded
	ProblemNotReady        = api.ProblemNotReady
)
