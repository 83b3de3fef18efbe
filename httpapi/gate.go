package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/api/sdkerror"
	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/modelapi"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// cutGatePath reports whether requestURI is under api.PathGate, and returns the undecoded remainder.
func cutGatePath(requestURI string) (appendedURI string, isGate bool) {
	remainder, isGate := strings.CutPrefix(requestURI, api.PathGate)
	if !isGate || remainder == "" || remainder[0] == '?' {
		// A gateway may append the end client's query to api.PathGate itself.
		return "", isGate
	}
	return remainder, remainder[0] == '/'
}

// readOriginalRequest reads the end client's method, host and URI from exactly one source.
// Envoy appends the URI to the path and does not set the X-Forwarded headers, which an
// end client could then forge. Those headers are therefore ignored if appendedURI is set.
func readOriginalRequest(r *http.Request, appendedURI string) (policy.Request, error) {
	if appendedURI != "" {
		return policy.Request{Method: r.Method, Host: r.Host, URI: appendedURI, Header: r.Header}, nil
	}
	var parts [3]string
	for i, name := range [...]string{api.HeaderForwardedMethod, api.HeaderForwardedHost, api.HeaderForwardedURI} {
		// With two values, one of them came from the end client.
		values := r.Header[name]
		if len(values) != 1 || values[0] == "" {
			return policy.Request{}, fmt.Errorf("the gateway must send exactly one %s", name)
		}
		parts[i] = values[0]
	}
	return policy.Request{Method: parts[0], Host: parts[1], URI: parts[2], Header: r.Header}, nil
}

// serveGate is the forward-auth endpoint. The gateway may relay the entire response to the end client.
func (s *server) serveGate(c *gin.Context, appendedURI string) {
	token, err := s.authorizeGateway(c)
	if err != nil {
		s.writeGateError(c, "", err)
		return
	}
	original, err := readOriginalRequest(c.Request, appendedURI)
	if err != nil {
		s.writeMisconfigurationError(c, token.Name, api.ProblemBadInput, err.Error())
		return
	}
	outcome := s.decideForwarded(c, token, original)
	header, result := c.Writer.Header(), outcome.Result
	if result == nil {
		sdkerror.SetRequestID(header, outcome.RequestID)
		header[api.HeaderRequestID] = header[sdkerror.HeaderOpenAIRequestID]
		if outcome.Err == nil { // The request is exempt.
			c.Status(http.StatusOK)
			return
		}
		*ensureFailure(c) = failure{caller: outcome.Caller, isRecorded: true}
		s.writeGateError(c, token.Name, outcome.Err)
		return
	}
	limit := s.Admission.DescribeLimit(result.Label)
	headers := formatVerdictHeaders(result, limit, outcome.RequestID, result.Receipt[:])
	headers.setRequestID(header)
	header[api.HeaderRequestID], header[api.HeaderReceipt] = headers.requestID, headers.receipt
	if limit.IsPublic {
		headers.setRateLimit(header)
	}
	if result.Allowed {
		c.Status(http.StatusOK)
		return
	}
	s.writeGateRejection(c, token.Name, sdkerror.NewRateLimited(s.describeDenial(&outcome, limit)))
}

// decideForwarded keeps the request body in memory only until the verdict, not during a delay.
func (s *server) decideForwarded(
	c *gin.Context, token admission.APIToken, original policy.Request,
) admission.ForwardedResult {
	request, buffer := admission.ForwardedRequest{Request: original}, bodyBuffer{budget: s.bodyBudget}
	defer buffer.releaseMemory()
	if c.Request.ContentLength != 0 {
		request.Body, request.BodyErr = buffer.readRequestBody(c, modelapi.MaxBodyBytes, 0)
	}
	return s.Admission.DecideForwarded(c.Request.Context(), token, &request, func(delay time.Duration) {
		request.Body = nil
		buffer.releaseMemory()
		// A response after the write deadline is lost, which the gateway treats as an outage.
		_ = extendWriteDeadline(c.Writer, delay)
	})
}

func (s *server) describeDenial(outcome *admission.ForwardedResult, limit admission.LimitInfo) sdkerror.Denial {
	result := outcome.Result
	denial := sdkerror.Denial{
		RetryAfterMs: result.RetryAfterMs,
		DecidedAt:    time.UnixMilli(result.DecidedAtMs + s.Cluster.View().CalendarOffsetMs),
	}
	if limit.IsPublic {
		denial.CapacityUnits = result.Label.CapacityUnits
		denial.RemainingUnits = result.RemainingMilli / bucket.MilliPerUnit
	}
	if limit.CountsCost {
		denial.CostUnits = outcome.CostUnits
	}
	return denial
}

// writeGateError is writeProblem in the format of package sdkerror, for the end client.
func (s *server) writeGateError(c *gin.Context, gatewayName string, err error) {
	failure := ensureFailure(c)
	switch problem := failure.setError(err); {
	case problem.Outcome == api.OutcomeError:
		s.outageWarnings.Do(func() {
			s.Logger.Warn("a gateway's request got no verdict",
				"gateway", gatewayName, "tenant", failure.caller.TenantID, "cause", problem.Detail)
		})
		s.writeGateRejection(c, gatewayName, sdkerror.Unavailable)
	case errors.Is(err, admission.ErrInvalidToken):
		s.writeMisconfigurationError(c, gatewayName, problem.Type,
			"the gateway must send a gateway token of this cluster in "+api.HeaderToken)
	case problem.Type == api.ProblemIDReused:
		s.writeMisconfigurationError(c, gatewayName, problem.Type,
			"the gateway sent one request id for two different requests")
	case problem.Type == api.ProblemRequestTimeout:
		s.writeMisconfigurationError(c, gatewayName, problem.Type,
			"the gateway announced a body and did not send it in time")
	case problem.Type == api.ProblemCostExceedsCapacity:
		s.writeGateRejection(c, gatewayName, sdkerror.NewCostExceedsCapacity(problem.CostUnits, problem.CapacityUnits))
	default:
		if problem.Status == http.StatusUnauthorized {
			c.Header("WWW-Authenticate", "Bearer")
		}
		s.writeGateRejection(c, gatewayName, sdkerror.NewRejected(problem.Status, problem.Detail))
	}
}

// writeMisconfigurationError responds with 500, because a 4xx status would attribute
// the gateway's error to the end client.
func (s *server) writeMisconfigurationError(c *gin.Context, gatewayName, problemType, cause string) {
	s.gatewayWarnings.Do(func() {
		s.Logger.Warn("a gateway is misconfigured",
			"gateway", gatewayName, "address", c.Request.RemoteAddr, "cause", cause)
	})
	ensureFailure(c).setError(newHTTPError(problemClass{http.StatusInternalServerError, problemType}, "%s", cause))
	response := sdkerror.InternalError
	response.Message = strings.TrimSuffix(response.Message, ".") + ": " + cause + "."
	s.writeGateRejection(c, gatewayName, response)
}

func (s *server) writeGateRejection(c *gin.Context, gatewayName string, response sdkerror.Response) {
	status, body, header := response.Status, response.Body(), c.Writer.Header()
	response.SetHeaders(header)
	header.Set(api.HeaderRequestID, ensureRequestID(header))
	header.Set(api.HeaderStatus, strconv.Itoa(status))
	header.Set(api.HeaderError, string(body))
	signed := s.Cluster.View().Policy
	if signed != nil && signed.Gateway(gatewayName).DenialStatus == http.StatusForbidden {
		// nginx does not read the body of this response, and closes the connection if there is one.
		body = nil
		if status < http.StatusInternalServerError {
			status = http.StatusForbidden
		}
	}
	writeResponse(c, status, contentTypeJSON, body)
}
