package client

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

func TestMiddlewareAdmitsOnlyOnPass(t *testing.T) {
	for name, test := range map[string]struct {
		decision    api.Decision
		describeErr error
		status      int
		errorType   string
		// headers are Retry-After, Retry-After-Ms and X-Should-Retry.
		headers string
	}{
		"pass":          {newPass(newRequest(7)), nil, 200, "", ",,"},
		"denial":        {newDenial(1001), nil, 429, "rate_limit_error", "2,1001,"},
		"long denial":   {newDenial(61_000), nil, 429, "rate_limit_error", "61,61000,false"},
		"never fits":    {newRejection(422, ProblemNeverFits), nil, 422, "invalid_request_error", ",,"},
		"outage":        {newOutage(ProblemNoPolicy, false), nil, 503, "api_error", "1,,"},
		"our own token": {newRejection(401, ProblemUnauthenticated), nil, 500, "api_error", ",,"},
		"rejection":     {newPass(newRequest(7)), &Rejection{401, "Unknown key."}, 401, "authentication_error", ",,"},
		"rejection 200": {newPass(newRequest(7)), &Rejection{200, "detail of a mistake"}, 500, "api_error", ",,"},
		"other error":   {newPass(newRequest(7)), errors.New("detail of the database"), 500, "api_error", ",,"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestClient(t, Config{}, newFakeNode(t, respondWith(test.decision)))
			admitted := false
			limit := c.Middleware(func(*http.Request) (Request, error) { return newRequest(7), test.describeErr })
			actual := httptest.NewRecorder()
			limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				admitted = true
				if verdict, ok := VerdictFrom(r.Context()); !ok || verdict.RemainingUnits != 7 {
					t.Errorf("the handler actual %+v", verdict)
				}
			})).ServeHTTP(actual, httptest.NewRequest(http.MethodPost, "/", nil))

			h := actual.Header()
			headers := h.Get("Retry-After") + "," + h.Get("Retry-After-Ms") + "," + h.Get("X-Should-Retry")
			if actual.Code != test.status || admitted != (test.status == 200) || headers != test.headers {
				t.Fatalf("status %d, admitted %v, headers %q", actual.Code, admitted, headers)
			}
			if admitted {
				return
			}
			var body struct {
				Type  string            `json:"type"`
				Error map[string]string `json:"error"`
			}
			err := json.Unmarshal(actual.Body.Bytes(), &body)
			if err != nil || body.Type != "error" || body.Error["type"] != test.errorType ||
				body.Error["message"] == "" {
				t.Errorf("body %s: %v", actual.Body, err)
			}
			if strings.Contains(actual.Body.String(), "detail of") {
				t.Errorf("an internal cause reached the end client: %s", actual.Body)
			}
		})
	}
}

func TestMiddlewareRejectionHasRequestID(t *testing.T) {
	node := newFakeNode(t, respondWith(newDenial(1000)))
	limit := newTestClient(
		t,
		Config{},
		node,
	).Middleware(func(*http.Request) (Request, error) { return newRequest(7), nil })
	recorder := httptest.NewRecorder()
	limit(http.NotFoundHandler()).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", nil))
	expectedID := node.received()[0][0].RequestID
	for _, name := range []string{"X-Request-Id", "Request-Id"} {
		if actual := recorder.Header().Get(name); actual != expectedID {
			t.Errorf("%s is %q, expected %q", name, actual, expectedID)
		}
	}
}
