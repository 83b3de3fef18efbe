package httpapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// problemClass is an HTTP status and a problem type.
type problemClass struct {
	status      int
	problemType string
}

var problemClassByCode = map[admission.ErrorCode]problemClass{
	admission.CodeInvalidInput:        {http.StatusBadRequest, api.ProblemBadInput},
	admission.CodeInvalidToken:        {http.StatusUnauthorized, api.ProblemUnauthenticated},
	admission.CodeIdentityRequired:    {http.StatusUnauthorized, api.ProblemUnauthenticated},
	admission.CodeRequestTimeout:      {http.StatusRequestTimeout, api.ProblemRequestTimeout},
	admission.CodeRequestTooLarge:     {http.StatusRequestEntityTooLarge, api.ProblemTooLarge},
	admission.CodeMalformedBody:       {http.StatusBadRequest, api.ProblemUnpriceable},
	admission.CodeBodyTooLarge:        {http.StatusRequestEntityTooLarge, api.ProblemUnpriceable},
	admission.CodeUnsupportedEncoding: {http.StatusUnsupportedMediaType, api.ProblemUnpriceable},
	admission.CodeIDReused:            {http.StatusUnprocessableEntity, api.ProblemIDReused},
	admission.CodeCostExceedsCapacity: {http.StatusUnprocessableEntity, api.ProblemCostExceedsCapacity},
	admission.CodeNotReserved:         {http.StatusNotFound, api.ProblemNotReserved},
	admission.CodeNoQuorum:            {http.StatusServiceUnavailable, api.ProblemNoQuorum},
	admission.CodeOverloaded:          {http.StatusServiceUnavailable, api.ProblemOverloaded},
	admission.CodeTableFull:           {http.StatusServiceUnavailable, api.ProblemTableFull},
	admission.CodeNoPolicy:            {http.StatusServiceUnavailable, api.ProblemNoPolicy},
	admission.CodeProviderUnavailable: {http.StatusServiceUnavailable, api.ProblemProviderUnavailable},
	admission.CodeNotReady:            {http.StatusServiceUnavailable, api.ProblemNotReady},
}

// The classes of the errors that originate in this package and have no admission.ErrorCode.
var (
	classForbidden        = problemClass{http.StatusForbidden, api.ProblemForbidden}
	classNotFound         = problemClass{http.StatusNotFound, api.ProblemNotFound}
	classMethodNotAllowed = problemClass{http.StatusMethodNotAllowed, api.ProblemMethodNotAllowed}
	classImportInProgress = problemClass{http.StatusConflict, api.ProblemImportInProgress}
	classChangeRejected   = problemClass{http.StatusUnprocessableEntity, api.ProblemChangeRejected}
)

// httpError is an error with an explicit problemClass.
type httpError struct {
	class   problemClass
	message string
}

func (e *httpError) Error() string { return e.message }

func newHTTPError(class problemClass, format string, args ...any) error {
	return &httpError{class: class, message: fmt.Sprintf(format, args...)}
}

// newProblem maps err to its response. An error of an unknown type, such as a
// failed disk read, is reported as admission.CodeNotReady.
func newProblem(err error) *api.Problem {
	class, problem := problemClassByCode[admission.CodeNotReady], new(api.Problem)
	mayHaveCharged := false
	if admissionErr, ok := errors.AsType[*admission.Error](err); ok {
		class, mayHaveCharged = problemClassByCode[admissionErr.Code], admissionErr.MayHaveCharged
		problem.CostUnits, problem.CapacityUnits = admissionErr.CostUnits, admissionErr.CapacityUnits
	} else if httpErr, ok := errors.AsType[*httpError](err); ok {
		class = httpErr.class
	}
	problem.Status, problem.Type = class.status, class.problemType
	problem.Title, problem.Detail = http.StatusText(class.status), err.Error()
	if class.status == http.StatusServiceUnavailable {
		problem.Outcome, problem.MayHaveCharged = api.OutcomeError, new(mayHaveCharged)
	}
	return problem
}
