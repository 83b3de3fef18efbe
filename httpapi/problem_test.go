package httpapi

import (
	"net/http"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/metrics"
)

func TestEveryErrorCodeHasProblemClass(t *testing.T) {
	for code := admission.CodeInvalidInput; code <= admission.CodeNotReserved; code++ {
		if problem := newProblem(&admission.Error{Code: code}); problem.Status/100 != 4 || problem.Outcome != "" {
			t.Errorf("code %d: actual %+v, expected a 4xx problem", code, problem)
		}
	}
	for code := admission.CodeNoQuorum; code <= admission.CodeNotReady; code++ {
		problem := newProblem(&admission.Error{Code: code})
		if problem.Status != http.StatusServiceUnavailable || problem.Type != code.RecordType() {
			t.Errorf("code %d: actual %+v, expected 503 with the type %s", code, problem, code.RecordType())
		}
	}
}

func TestAPIConstantsMatchInternalPackages(t *testing.T) {
	published := [...]any{
		api.MaxAttributes, api.MaxAttributeBytes, api.TokenAdmin, api.MaxActivitySeconds, api.MaxMostDenied,
	}
	internal := [...]any{
		admission.MaxAttributes, admission.MaxAttributeBytes, admission.RoleAdmin,
		metrics.MaxActivitySeconds, metrics.MaxMostDenied,
	}
	if published != internal {
		t.Errorf("package api has %v, and the internal packages have %v", published, internal)
	}
}
