package redisgate

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

const maxBodyBytes = 1 << 20

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Handler serves /v1/consume and /v1/consume/batch to callers with the token.
func (g *Gate) Handler(token string) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	authorization := []byte("Bearer " + token)
	router.GET(api.PathHealth, func(c *gin.Context) { c.Status(http.StatusOK) })
	router.Use(func(c *gin.Context) {
		if subtle.ConstantTimeCompare([]byte(c.GetHeader("Authorization")), authorization) != 1 {
			writeProblem(c, http.StatusUnauthorized, api.ProblemUnauthenticated, errors.New("the token is wrong"))
		}
	})
	router.POST(api.PathConsume, g.consume)
	router.POST(api.PathConsumeBatch, g.consumeBatch)
	return router
}

func (g *Gate) consume(c *gin.Context) {
	var request api.ConsumeRequest
	if !readRequest(c, &request) {
		return
	}
	if verdicts, ok := g.decideOrReject(c, request); ok {
		writeResponse(c, getStatusCode(&verdicts[0]), "application/json", &verdicts[0])
	}
}

func (g *Gate) consumeBatch(c *gin.Context) {
	var batch api.BatchRequest
	if !readRequest(c, &batch) {
		return
	}
	verdicts, ok := g.decideOrReject(c, batch.Requests...)
	if !ok {
		return
	}
	type decision struct {
		Status int `json:"status"`
		Verdict
	}
	response := struct {
		Decisions []decision `json:"decisions"`
	}{make([]decision, len(verdicts))}
	for i := range verdicts {
		response.Decisions[i] = decision{getStatusCode(&verdicts[i]), verdicts[i]}
	}
	writeResponse(c, http.StatusOK, "application/json", &response)
}

func (g *Gate) decideOrReject(c *gin.Context, requests ...api.ConsumeRequest) ([]Verdict, bool) {
	for i := range requests {
		if r := &requests[i]; r.TenantID == "" || r.RequestID == "" || r.CostUnits < 1 ||
			r.CostUnits > g.CapacityUnits {
			writeProblem(
				c,
				http.StatusBadRequest,
				api.ProblemBadInput,
				errors.New("a request needs a tenant_id, a request_id and cost_units within the capacity"),
			)
			return nil, false
		}
	}
	// go-redis has timeouts of its own, and is quicker with a context that never ends.
	verdicts, err := g.Decide(context.Background(), requests...)
	if err != nil {
		writeProblem(c, http.StatusServiceUnavailable, api.ProblemNoQuorum, err)
	}
	return verdicts, err == nil
}

func getStatusCode(verdict *Verdict) int {
	if verdict.Allowed {
		return http.StatusOK
	}
	return http.StatusTooManyRequests
}

func readRequest[T any](c *gin.Context, into *T) bool {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	_, err := buffer.ReadFrom(http.MaxBytesReader(c.Writer, c.Request.Body, maxBodyBytes))
	if err == nil {
		err = json.Unmarshal(buffer.Bytes(), into, json.RejectUnknownMembers(true))
	}
	if err != nil {
		writeProblem(c, http.StatusBadRequest, api.ProblemBadInput, err)
	}
	return err == nil
}

func writeResponse[T any](c *gin.Context, status int, contentType string, value *T) {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if err := json.MarshalWrite(buffer, value); err != nil {
		c.AbortWithStatus(http.StatusInternalServerError)
		return
	}
	c.Header("Content-Length", strconv.Itoa(buffer.Len()))
	c.Data(status, contentType, buffer.Bytes())
}

func writeProblem(c *gin.Context, status int, problemType string, err error) {
	problem := api.Problem{Status: status, Cause: api.Cause{Type: problemType, Detail: err.Error()}}
	if status == http.StatusServiceUnavailable {
		problem.Outcome = api.OutcomeError
	}
	writeResponse(c, status, api.ContentTypeProblem, &problem)
	c.Abort()
}
