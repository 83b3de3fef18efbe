package admission

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

// Limits on Request.Attributes.
const (
	MaxAttributes     = 16
	MaxAttributeBytes = 1024
)

// Request identifies a caller and the cost to charge. An empty field is absent.
type Request struct {
	TenantID string
	// PrincipalID is empty for an anonymous caller.
	PrincipalID string
	RequestID   string
	// CostUnits is zero if the cost comes from Route.
	CostUnits int64
	Route     string
	Model     string
	SessionID string
	APIKeyID  string
	// Reserve marks the cost as an estimate, which SettleReservation can correct.
	Reserve bool
	// AuthenticationReceiptSHA256 is the hex digest of the caller's proof of identity.
	AuthenticationReceiptSHA256 string
	// Body is the end client's request body, from which Route's cost rule estimates the cost.
	Body string
	// Signals and Attributes are inputs to rules.
	Signals    *signals.Input
	Attributes map[string]string
}

// validate performs the checks that do not depend on the policy.
func (r *Request) validate() *Error {
	for _, field := range [...]struct {
		name, value string
		isRequired  bool
	}{
		{"tenant_id", r.TenantID, true},
		{"request_id", r.RequestID, true},
		{"principal_id", r.PrincipalID, false},
		{"route", r.Route, false},
		{"model", r.Model, false},
		{"session_id", r.SessionID, false},
		{"api_key_id", r.APIKeyID, false},
	} {
		if field.value == "" {
			if field.isRequired {
				return NewInputError("%s is required", field.name)
			}
		} else if err := policy.CheckIdentifier(field.value); err != nil {
			return NewInputError("%s %v", field.name, err)
		}
	}
	if receipt := r.AuthenticationReceiptSHA256; receipt != "" {
		if digest, err := hex.DecodeString(receipt); err != nil || len(digest) != sha256.Size {
			return NewInputError("authentication_receipt_sha256 must be 64 hex digits")
		}
	}
	switch {
	case r.CostUnits == 0 && r.Route == "":
		return NewInputError("cost_units is required, unless there is a route to derive it from")
	case r.CostUnits < 0 || r.CostUnits > bucket.MaxUnits:
		return ErrInvalidCost
	case r.Body != "" && r.CostUnits != 0:
		return NewInputError("give cost_units or a body to derive it from, not both")
	}
	if r.Signals != nil {
		if err := signals.Validate(r.Signals); err != nil {
			return NewInputError("%v", err)
		}
	}
	return r.validateAttributes()
}

func (r *Request) validateAttributes() *Error {
	if err := CheckAttributeCount(len(r.Attributes)); err != nil {
		return err
	}
	for name, value := range r.Attributes {
		if sizeBytes := max(len(name), len(value)); sizeBytes > MaxAttributeBytes {
			return NewInputError("attribute %.64q: a name or value must be at most %d bytes, not %d",
				name, MaxAttributeBytes, sizeBytes)
		}
	}
	return nil
}

// CheckAttributeCount returns an Error if count exceeds MaxAttributes.
func CheckAttributeCount(count int) *Error {
	if count > MaxAttributes {
		return NewInputError("attributes has %d members, more than %d", count, MaxAttributes)
	}
	return nil
}
