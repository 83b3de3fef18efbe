package admission

import (
	"errors"
	"fmt"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/modelapi"
)

// ErrorCode classifies an Error. Each front end maps the codes to its own statuses.
type ErrorCode uint8

// The codes of a request that is invalid as sent.
const (
	CodeInvalidInput ErrorCode = iota + 1
	// CodeInvalidToken is for the API token, and CodeIdentityRequired for the end client's credential.
	CodeInvalidToken
	CodeIdentityRequired
	// CodeRequestTimeout and CodeRequestTooLarge are for a request that the front end could not read.
	CodeRequestTimeout
	CodeRequestTooLarge
	// CodeMalformedBody, CodeBodyTooLarge and CodeUnsupportedEncoding are for an end
	// client's body whose cost cannot be estimated.
	CodeMalformedBody
	CodeBodyTooLarge
	CodeUnsupportedEncoding
	CodeIDReused
	CodeCostExceedsCapacity
	CodeNotReserved
)

// The codes of the outcome ERROR: the service could not decide, and a retry may succeed.
const (
	CodeNoQuorum ErrorCode = iota + 64
	CodeOverloaded
	CodeTableFull
	CodeNoPolicy
	CodeProviderUnavailable
	CodeNotReady
)

// recordTypes are stored in the error log and hashed, so they must not change.
var recordTypes = map[ErrorCode]string{
	CodeNoQuorum:            "urn:quorumgate:no-quorum",
	CodeOverloaded:          "urn:quorumgate:overloaded",
	CodeTableFull:           "urn:quorumgate:no-room",
	CodeNoPolicy:            "urn:quorumgate:no-policy",
	CodeProviderUnavailable: "urn:quorumgate:identity-provider-down",
	CodeNotReady:            "urn:quorumgate:not-ready",
}

// IsUnavailable reports whether the code has the outcome ERROR.
func (code ErrorCode) IsUnavailable() bool { return code >= CodeNoQuorum }

// RecordType returns the code's identifier in the error log, or "" unless IsUnavailable.
func (code ErrorCode) RecordType() string { return recordTypes[code] }

// Error is the reason that a request has no verdict. It may be shared between
// requests, and must not be modified once it has been returned.
type Error struct {
	Code    ErrorCode
	Message string
	// MayHaveCharged applies if Code.IsUnavailable. If it is true, the request may have
	// been decided, and a retry with the same request id returns that verdict.
	MayHaveCharged bool
	// CostUnits and CapacityUnits are set for CodeCostExceedsCapacity.
	CostUnits, CapacityUnits int64
}

func (e *Error) Error() string { return e.Message }

// Errors with constant messages.
var (
	ErrInvalidToken = NewError(CodeInvalidToken,
		"the header Authorization must be `Bearer` and one of this cluster's API tokens")
	ErrInvalidCost        = NewInputError("cost_units must be a whole number from 1 to %d", bucket.MaxUnits)
	ErrInvalidSettledCost = NewInputError("cost_units must be a whole number from 0 to %d", bucket.MaxUnits)

	ErrOverloaded = NewError(CodeOverloaded, "this node is overloaded, and sheds its heaviest callers first")
	ErrNoPolicy   = NewError(CodeNoPolicy, "the cluster has no policy yet; run `quorumgate policy apply`")
)

// NewError returns an Error for a request that was not charged.
func NewError(code ErrorCode, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// NewInputError returns an Error with CodeInvalidInput.
func NewInputError(format string, args ...any) *Error {
	return NewError(CodeInvalidInput, format, args...)
}

// NewUnavailableError returns an Error for a code with the outcome ERROR.
func NewUnavailableError(code ErrorCode, mayHaveCharged bool, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), MayHaveCharged: mayHaveCharged}
}

// ConvertClusterError returns the Error for a proposal that failed with err.
func ConvertClusterError(err error) *Error {
	unavailable, isUnavailable := errors.AsType[*cluster.UnavailableError](err)
	code := CodeNoQuorum
	if isUnavailable && unavailable.Overloaded {
		code = CodeOverloaded
	}
	return NewUnavailableError(code, !isUnavailable || unavailable.MayHaveApplied, "%v", err)
}

// convertEstimateError returns the Error for a body whose cost estimate failed with err.
func convertEstimateError(err error) *Error {
	code := CodeMalformedBody
	switch {
	case errors.Is(err, modelapi.ErrBodyTooLarge):
		code = CodeBodyTooLarge
	case errors.Is(err, modelapi.ErrUnsupportedEncoding):
		code = CodeUnsupportedEncoding
	}
	return NewError(code, "%v", err)
}
