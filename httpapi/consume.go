package httpapi

import (
	"net/http"
	"strconv"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// consumeCall holds the pooled buffers of one call of the decision API.
type consumeCall struct {
	body      bodyBuffer
	decoder   requestDecoder
	decisions []admission.Decision
	response  []byte
}

var consumeCallPool = sync.Pool{New: func() any { return new(consumeCall) }}

func (s *server) acquireConsumeCall() *consumeCall {
	call := consumeCallPool.Get().(*consumeCall)
	call.body.budget = s.bodyBudget
	return call
}

func (call *consumeCall) returnToPool() {
	// The copies of the body must be unreachable before their memory returns to the budget.
	clear(call.decisions)
	call.decisions = call.decisions[:0]
	call.decoder.reset(nil)
	call.body.releaseMemory()
	consumeCallPool.Put(call)
}

func (s *server) serveConsume(c *gin.Context) error {
	token, err := s.authorizeRequest(c, api.TokenGateway)
	if err != nil {
		return err
	}
	call := s.acquireConsumeCall()
	defer call.returnToPool()
	body, readErr := call.body.readRequestBody(c, api.MaxBodyBytes, decoderCopyCount)
	if readErr != nil {
		return readErr
	}
	if call.decisions, err = call.decoder.decodeSingle(body, call.decisions); err != nil {
		return err
	}
	request := &call.decisions[0].Request
	if fieldErr := call.decisions[0].Err; fieldErr != nil {
		s.Admission.RecordError(*request, fieldErr)
		return annotateRecordedError(c, request, fieldErr)
	}
	result, err := s.Admission.DecideRequest(c.Request.Context(), token, *request)
	if err != nil {
		return annotateRecordedError(c, request, err)
	}
	headers := formatVerdictHeaders(result, s.Admission.DescribeLimit(result.Label), request.RequestID, nil)
	headers.setRequestID(c.Writer.Header())
	headers.setRateLimit(c.Writer.Header())
	call.response = append(appendVerdictFields(append(call.response[:0], '{'), result), '\n')
	writeResponse(c, selectVerdictStatus(result), contentTypeJSON, call.response)
	return nil
}

func (s *server) serveConsumeBatch(c *gin.Context) error {
	token, err := s.authorizeRequest(c, api.TokenGateway)
	if err != nil {
		return err
	}
	// serveConsume has no such shortcut, so that a single request always gets an ERROR record.
	if s.Admission.IsSaturated() {
		s.Metrics.CountShedBatch()
		ensureFailure(c).isRecorded = true
		return admission.ErrOverloaded
	}
	call := s.acquireConsumeCall()
	defer call.returnToPool()
	body, readErr := call.body.readRequestBody(c, api.MaxBodyBytes, decoderCopyCount)
	if readErr != nil {
		return readErr
	}
	if call.decisions, err = call.decoder.decodeBatch(body, call.decisions); err != nil {
		return err
	}
	s.Admission.DecideBatch(c.Request.Context(), token, call.decisions)
	if areAllShed(call.decisions) {
		// One problem is much cheaper to write than one for each request.
		ensureFailure(c).isRecorded = true
		return admission.ErrOverloaded
	}
	s.logBatchRejections(c, call.decisions)
	call.response = appendBatchResponse(call.response[:0], call.decisions)
	writeResponse(c, http.StatusOK, contentTypeJSON, call.response)
	return nil
}

func areAllShed(decisions []admission.Decision) bool {
	for i := range decisions {
		if decisions[i].Err != admission.ErrOverloaded {
			return false
		}
	}
	return len(decisions) > 0
}

// appendBatchResponse appends the JSON of an api.BatchResponse.
func appendBatchResponse(buffer []byte, decisions []admission.Decision) []byte {
	// During an outage or overload, many decisions share one error.
	var lastErr *admission.Error
	var lastProblemJSON []byte
	buffer = append(buffer, `{"decisions":[`...)
	for i := range decisions {
		if i > 0 {
			buffer = append(buffer, ',')
		}
		outcome := &decisions[i].Outcome
		if outcome.Err == nil {
			buffer = strconv.AppendInt(append(buffer, `{"status":`...), int64(selectVerdictStatus(outcome.Result)), 10)
			buffer = appendVerdictFields(append(buffer, ','), outcome.Result)
			continue
		}
		if outcome.Err != lastErr {
			lastErr, lastProblemJSON = outcome.Err, mustMarshalJSON(newProblem(outcome.Err))
		}
		buffer = append(buffer, lastProblemJSON...)
	}
	return append(buffer, "]}\n"...)
}
