package loadgen

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
)

// ConsumeOptions describes requests to /v1/consume or /v1/consume/batch.
type ConsumeOptions struct {
	Token  string
	Tenant string
	// Principals is how many principals the requests are spread over.
	Principals int
	// InOrder uses the principals round-robin, so that Principals decisions reach each exactly once.
	InOrder bool
	// Replays makes every tenth decision repeat a recent request.
	Replays bool
	// CostUnits is 1 by default.
	CostUnits int64
	// Batch is the size of each batch. Zero sends single requests.
	Batch int
}

// ConsumeTemplate renders requests to /v1/consume and /v1/consume/batch.
type ConsumeTemplate struct {
	options ConsumeOptions
	// headerPrefix is a request up to its host, and decisionPrefix a decision up to its principal's
	// number.
	headerPrefix, decisionPrefix string
}

// NewConsumeTemplate checks the options and builds the parts that all requests share.
func NewConsumeTemplate(options ConsumeOptions) (*ConsumeTemplate, error) {
	options.CostUnits = cmp.Or(options.CostUnits, 1)
	tenant, err := jsontext.AppendQuote(nil, options.Tenant)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the tenant: %w", err)
	case options.Principals < 1:
		return nil, fmt.Errorf("the number of principals is %d; it must be at least 1", options.Principals)
	case options.Batch < 0 || options.Batch > api.MaxBatchRequests:
		return nil, fmt.Errorf("the batch size is %d; it must be from 0 to %d", options.Batch, api.MaxBatchRequests)
	}
	path := api.PathConsume
	if options.Batch > 0 {
		path = api.PathConsumeBatch
	}
	return &ConsumeTemplate{
		options: options,
		headerPrefix: fmt.Sprintf(
			"POST %s HTTP/1.1\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nHost: ",
			path,
			options.Token,
		),
		decisionPrefix: fmt.Sprintf(`{"tenant_id":%s,"cost_units":%d,"principal_id":"p`, tenant, options.CostUnits),
	}, nil
}

// BuildRequest returns the request that is sent for a decision.
func (c *ConsumeTemplate) BuildRequest(id DecisionID) api.ConsumeRequest {
	id, principal := c.selectRequest(id)
	return api.ConsumeRequest{
		TenantID:    c.options.Tenant,
		PrincipalID: "p" + strconv.Itoa(principal),
		RequestID:   id.RequestID(),
		CostUnits:   c.options.CostUnits,
	}
}

// selectRequest returns the decision whose request is sent, which differs for a replay, and its
// principal's number.
func (c *ConsumeTemplate) selectRequest(id DecisionID) (DecisionID, int) {
	// replayLag is not a multiple of replayEvery, so the repeated request was itself sent.
	const replayEvery, replayLag = 10, 501
	if c.options.Replays && id.Number%replayEvery == 0 && id.Number >= replayLag {
		id.Number -= replayLag
	}
	if c.options.InOrder {
		return id, int(id.Number % uint64(c.options.Principals))
	}
	return id, id.ChooseIndex(c.options.Principals)
}

// DecisionCount implements [Shape].
func (c *ConsumeTemplate) DecisionCount() int { return max(c.options.Batch, 1) }

// AppendRequest implements [Shape].
func (c *ConsumeTemplate) AppendRequest(dst []byte, host string, first DecisionID) []byte {
	// The content length is written afterwards, over spaces that HTTP ignores.
	const blank, endOfHeader = "          ", "\r\n\r\n"
	dst = append(append(dst, c.headerPrefix...), host...)
	dst = append(dst, "\r\nContent-Length: "+blank+endOfHeader...)
	bodyStart := len(dst)
	if c.options.Batch == 0 {
		dst = c.appendDecision(dst, first)
	} else {
		dst = append(dst, `{"requests":[`...)
		for i := range c.options.Batch {
			dst = append(c.appendDecision(dst, first.AddOffset(i)), ',')
		}
		dst = append(dst[:len(dst)-1], "]}"...)
	}
	var digits [len(blank)]byte
	copy(dst[bodyStart-len(blank+endOfHeader):], strconv.AppendInt(digits[:0], int64(len(dst)-bodyStart), 10))
	return dst
}

func (c *ConsumeTemplate) appendDecision(dst []byte, id DecisionID) []byte {
	id, principal := c.selectRequest(id)
	dst = strconv.AppendInt(append(dst, c.decisionPrefix...), int64(principal), 10)
	dst = id.AppendRequestID(append(dst, `","request_id":"`...))
	return append(dst, `"}`...)
}

// CountVerdicts implements [Shape].
func (c *ConsumeTemplate) CountVerdicts(status int, body []byte) (pass, fail int) {
	failStatus := http.StatusTooManyRequests
	if c.options.Batch > 0 {
		failStatus = http.StatusOK
	}
	if status == http.StatusOK {
		pass = countOutcome(body, api.OutcomePass)
	}
	if status == failStatus && pass < c.DecisionCount() {
		fail = countOutcome(body, api.OutcomeFail)
	}
	return pass, fail
}

// countOutcome counts the members "outcome":"<outcome>" in compact JSON. String contents cannot match,
// because their quotes are escaped. It searches for the outcome first: the capital first letter is rare,
// so the search is fast.
func countOutcome(body []byte, outcome string) (count int) {
	for {
		before, after, found := bytes.Cut(body, []byte(outcome))
		if !found {
			return count
		}
		if bytes.HasSuffix(before, []byte(`"outcome":"`)) && bytes.HasPrefix(after, []byte(`"`)) {
			count++
		}
		body = after
	}
}
