package workload

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/history"
)

// Node is a node's name and API URL.
type Node struct {
	Name, URL string
}

// API sends HTTP requests to specific nodes, without retries.
type API struct {
	token      string
	httpClient *http.Client
}

// NewAPI returns an API that authenticates with the admin token and trusts ca.
func NewAPI(token string, ca *x509.CertPool) *API {
	return &API{token, &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: ca},
		MaxIdleConnsPerHost: 64,
	}}}
}

// Close closes the idle connections.
func (a *API) Close() { a.httpClient.CloseIdleConnections() }

// FetchStatus calls the status endpoint of node. query is "local=true" for that node alone, or "digest=true" for
// every node's state digest.
func (a *API) FetchStatus(ctx context.Context, node Node, query string, timeout time.Duration) (api.Status, error) {
	var status api.Status
	response := a.sendRequest(ctx, http.MethodGet, node.URL+api.PathStatus+"?"+query, nil, timeout)
	if result, detail := response.decodeResult(&status); result != history.Decided {
		return status, fmt.Errorf("status of %s: %s", node.Name, detail)
	}
	return status, nil
}

// Consume sends a single request, or several as a batch. It returns one attempt per request, with Span unset.
func (a *API) Consume(
	ctx context.Context,
	node Node,
	requests []history.Request,
	timeout time.Duration,
) []history.Attempt {
	batch := api.BatchRequest{}
	for _, r := range requests {
		batch.Requests = append(batch.Requests, api.ConsumeRequest{
			TenantID: r.Tenant, PrincipalID: r.Principal, RequestID: r.ID, CostUnits: r.CostUnits, Reserve: r.Reserve,
		})
	}
	var decided api.BatchResponse
	var result history.Result
	var detail string
	if len(requests) == 1 {
		decided.Decisions = make([]api.Decision, 1)
		body := encodeJSON(batch.Requests[0])
		response := a.sendRequest(ctx, http.MethodPost, node.URL+api.PathConsume, body, timeout)
		result, detail = response.decodeResult(&decided.Decisions[0])
		decided.Decisions[0].Status = response.status
		if response.status == http.StatusServiceUnavailable {
			_ = json.Unmarshal(response.body, &decided.Decisions[0]) // decodeResult has classified a malformed body.
		}
	} else {
		response := a.sendRequest(ctx, http.MethodPost, node.URL+api.PathConsumeBatch, encodeJSON(batch), timeout)
		result, detail = response.decodeResult(&decided)
	}
	if result == history.Decided && len(decided.Decisions) != len(requests) {
		result = history.Malformed
		detail = fmt.Sprintf("%d decisions for %d requests", len(decided.Decisions), len(requests))
	}
	attempts := make([]history.Attempt, len(requests))
	for i, request := range requests {
		attempts[i] = history.Attempt{Request: request, Node: node.Name, Result: result, Detail: detail}
		if result == history.Decided {
			attempts[i].Result, attempts[i].Detail = classifyDecision(decided.Decisions[i])
		}
		attempts[i].TableFull = i < len(decided.Decisions) &&
			decided.Decisions[i].Problem().Type == api.ProblemTableFull
		if attempts[i].Result == history.Decided {
			attempts[i].Verdict = decided.Decisions[i].Verdict
		}
	}
	return attempts
}

type httpResponse struct {
	status int
	body   []byte
	err    error
}

func (a *API) sendRequest(ctx context.Context, method, url string, body []byte, timeout time.Duration) httpResponse {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return httpResponse{err: err}
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := a.httpClient.Do(request)
	if err != nil {
		return httpResponse{err: err}
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return httpResponse{response.StatusCode, body, err}
}

// decodeResult decodes a 200 or 429 response into out and returns Decided. For any other response it returns the
// matching Result and a description.
func (r httpResponse) decodeResult(out any) (history.Result, string) {
	if network, ok := errors.AsType[*net.OpError](r.err); ok && network.Op == "dial" {
		return history.Uncharged, "no connection"
	}
	if r.err != nil {
		return history.Unknown, "no response"
	}
	var problem api.Problem
	success := r.status == http.StatusOK || r.status == http.StatusTooManyRequests
	if !success {
		out = &problem
	}
	if err := json.Unmarshal(r.body, out); err != nil || !success && problem.Status != r.status {
		return history.Malformed, fmt.Sprintf("status %d and %q", r.status, r.body)
	}
	if success {
		return history.Decided, ""
	}
	return classifyProblem(problem)
}

func classifyDecision(d api.Decision) (history.Result, string) {
	passed := d.Status == http.StatusOK && d.Allowed && d.Outcome == api.OutcomePass
	failed := d.Status == http.StatusTooManyRequests && !d.Allowed && d.Outcome == api.OutcomeFail
	if (passed || failed) && d.DecidedAtMs > 0 && d.RemainingUnits == d.RemainingMilliunits/1000 {
		return history.Decided, ""
	}
	return classifyProblem(d.Problem())
}

func classifyProblem(p api.Problem) (history.Result, string) {
	switch {
	case p.Status == http.StatusUnprocessableEntity && p.Type == api.ProblemIDReused:
		return history.IDReused, p.Detail
	case p.Status != http.StatusServiceUnavailable || p.Outcome != api.OutcomeError || p.MayHaveCharged == nil:
		return history.Malformed, string(encodeJSON(p))
	case *p.MayHaveCharged:
		return history.Unknown, p.Detail
	}
	return history.Uncharged, p.Detail
}

func encodeJSON[T api.ConsumeRequest | api.BatchRequest | api.SettleRequest | api.Entitlement | api.Problem](
	value T,
) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // These types contain only numbers and valid UTF-8.
	}
	return text
}
