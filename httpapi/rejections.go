package httpapi

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/rejections"
)

// credentialHeaders are hashed to distinguish anonymous callers in the rejection log.
var credentialHeaders = [...]string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "Cookie"}

// failure describes a request that gets an error response. A denial is not a failure.
type failure struct {
	err     error
	problem *api.Problem
	caller  admission.Caller
	// isRecorded is true if the metrics and the error log already have the outcome.
	isRecorded bool
}

// failureKey is the gin.Context key of the request's *failure.
type failureKey struct{}

// ensureFailure returns the request's failure, and creates it on the first call.
func ensureFailure(c *gin.Context) *failure {
	if existing, found := c.Get(failureKey{}); found {
		return existing.(*failure)
	}
	created := new(failure)
	c.Set(failureKey{}, created)
	return created
}

// setError stores err and returns its problem.
func (f *failure) setError(err error) *api.Problem {
	f.err, f.problem = err, newProblem(err)
	return f.problem
}

// annotateRecordedError returns err, which the admission controller has recorded for
// request. It attaches the request's id and caller to the error response.
func annotateRecordedError(c *gin.Context, request *admission.Request, err error) error {
	echoRequestID(c.Writer.Header(), request.RequestID)
	*ensureFailure(c) = failure{caller: request.Caller(), isRecorded: true}
	return err
}

// recordFailure runs once for each request with an error status, after its response has been written.
func (s *server) recordFailure(c *gin.Context, endpoint string) {
	value, found := c.Get(failureKey{})
	if !found || value.(*failure).problem == nil || endpoint == api.PathReady {
		return
	}
	f, requestID := value.(*failure), ensureRequestID(c.Writer.Header())
	switch endpoint {
	case api.PathGate, api.PathConsume, api.PathConsumeBatch, api.PathSettle:
		if err, ok := errors.AsType[*admission.Error](f.err); ok && err.Code.IsUnavailable() && !f.isRecorded {
			s.Admission.RecordError(admission.Request{RequestID: requestID}, err)
		}
	}
	s.logRejection(c.Request, endpoint, requestID, f.problem, f.caller)
}

// logBatchRejections logs the decisions with a 4xx problem. Those with an ERROR are in the evidence.
func (s *server) logBatchRejections(c *gin.Context, decisions []admission.Decision) {
	for i := range decisions {
		request, err := &decisions[i].Request, decisions[i].Err
		if err == nil || err.Code.IsUnavailable() {
			continue
		}
		requestID := request.RequestID
		if policy.CheckIdentifier(requestID) != nil {
			requestID = ensureRequestID(c.Writer.Header())
		}
		s.logRejection(c.Request, api.PathConsumeBatch, requestID, newProblem(err), request.Caller())
	}
}

func (s *server) logRejection(
	request *http.Request, endpoint, requestID string, problem *api.Problem, caller admission.Caller,
) {
	entry := rejections.Entry{
		RequestID: requestID, AtMs: time.Now().UnixMilli(), Node: s.Settings.Name, Endpoint: endpoint,
		Status: problem.Status, Type: problem.Type, Detail: problem.Detail,
		TenantID: caller.TenantID, PrincipalID: caller.PrincipalID, APIKeyID: caller.APIKeyID, Address: caller.Address,
	}
	if problem.Status == http.StatusUnauthorized && caller.CredentialStatus != "" {
		entry.Detail += ": " + caller.CredentialStatus
	}
	if endpoint != api.PathGate {
		entry.Address, _, _ = net.SplitHostPort(request.RemoteAddr) // net/http always sets HOST:PORT.
	}
	var credential strings.Builder
	for _, name := range credentialHeaders {
		credential.WriteString(request.Header.Get(name))
	}
	s.Rejections.AddEntry(entry, credential.String())
}

func (s *server) listRejections(c *gin.Context) (response api.Rejections, err error) {
	query := rejections.Query{MaxCount: api.MaxRejections}
	fields := map[string]*string{
		"request_id": &query.RequestID, "tenant_id": &query.TenantID, "principal_id": &query.PrincipalID,
	}
	for name, values := range c.Request.URL.Query() {
		if fields[name] == nil {
			return response, admission.NewInputError(
				"unknown parameter %.64q; expected request_id, tenant_id or principal_id", name)
		}
		if err := validateIdentifier(name, values[0]); err != nil {
			return response, err
		}
		*fields[name] = values[0]
	}
	for _, entry := range s.Rejections.FindEntries(query, time.Now().UnixMilli()) {
		response.Rejections = append(response.Rejections, api.Rejection(entry))
	}
	return response, nil
}
