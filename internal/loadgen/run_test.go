package loadgen

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

// fakeServer returns the three outcomes in turn, and counts them.
type fakeServer struct {
	t        *testing.T
	mu       sync.Mutex
	counts   Counts
	requests map[string]api.ConsumeRequest
}

func (j *fakeServer) decide(request api.ConsumeRequest) api.Decision {
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, seen := j.requests[request.RequestID]; seen {
		j.t.Errorf("the id %q came twice", request.RequestID)
	}
	j.requests[request.RequestID] = request
	switch len(j.requests) % 3 {
	case 0:
		j.counts.Pass++
		return api.Decision{Status: 200, Verdict: api.Verdict{Outcome: api.OutcomePass, Limit: "FAIL"}}
	case 1:
		j.counts.Fail++
		return api.Decision{Status: 429, Verdict: api.Verdict{Outcome: api.OutcomeFail, Limit: `"outcome":"PASS"`}}
	default:
		j.counts.Error++
		return api.Decision{
			Status:  503,
			Verdict: api.Verdict{Outcome: api.OutcomeError},
			Cause:   api.Cause{Detail: "no room"},
		}
	}
}

func (j *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch api.BatchRequest
	var response api.BatchResponse
	var request api.ConsumeRequest
	var err error
	if r.Header.Get("Authorization") != "Bearer secret" {
		j.t.Errorf("headers: %v", r.Header)
	}
	if r.URL.Path == api.PathConsume {
		err = json.UnmarshalRead(r.Body, &request, json.RejectUnknownMembers(true))
		decision := j.decide(request)
		if decision.Status == 503 {
			w.Header().Set("Connection", "close")
		}
		w.WriteHeader(decision.Status)
		err = errors.Join(err, json.MarshalWrite(w, decision))
	} else {
		err = json.UnmarshalRead(r.Body, &batch, json.RejectUnknownMembers(true))
		for _, request := range batch.Requests {
			response.Decisions = append(response.Decisions, j.decide(request))
		}
		err = errors.Join(err, json.MarshalWrite(w, response))
	}
	if err != nil {
		j.t.Error(err)
	}
}

func newTemplate(t *testing.T, batch int) *ConsumeTemplate {
	template, err := NewConsumeTemplate(ConsumeOptions{Token: "secret", Tenant: `a "b"`, Principals: 3, Batch: batch})
	if err != nil {
		t.Fatal(err)
	}
	return template
}

// runCalls runs until at least that many calls have completed.
func runCalls(t *testing.T, calls int64, options Options) *Result {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var resultCount atomic.Int64
	onResult := options.OnResult
	options.OnResult = func(result *CallResult) {
		if onResult != nil {
			onResult(result)
		}
		if resultCount.Add(1) == calls {
			stop()
		}
	}
	result, err := Run(ctx, options)
	if err != nil {
		t.Fatal(err)
	}
	if result.Calls != resultCount.Load() {
		t.Errorf("%d calls are counted, and %d were reported", result.Calls, resultCount.Load())
	}
	return result
}

func TestCountsAgreeWithTheServers(t *testing.T) {
	server := &fakeServer{t: t, requests: map[string]api.ConsumeRequest{}}
	plain, secure := httptest.NewServer(server), httptest.NewTLSServer(server)
	defer plain.Close()
	defer secure.Close()
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())

	var counts Counts
	for _, batch := range []int{0, 1, 100} {
		template := newTemplate(t, batch)
		result := runCalls(t, 40, Options{
			Target: &HTTPTarget{
				URLs:     []string{plain.URL, secure.URL},
				RootCAs:  roots,
				Template: template,
				Timeout:  time.Minute,
			},
			Workers:  4,
			Interval: 5 * time.Millisecond,
			OnResult: func(result *CallResult) {
				server.mu.Lock()
				defer server.mu.Unlock()
				if expected := template.BuildRequest(
					result.FirstDecision.AddOffset(template.DecisionCount() - 1),
				); !reflect.DeepEqual(
					server.requests[expected.RequestID],
					expected,
				) {
					t.Errorf("sent %+v, expected %+v", server.requests[expected.RequestID], expected)
				}
			},
		})
		var ofSeries Counts
		for _, interval := range result.Series {
			ofSeries.add(interval.Counts)
		}
		if ofSeries != result.Counts || result.NoResponse != 0 || !strings.Contains(result.FirstError, "no room") {
			t.Errorf("batch %d: the series sums to %+v in %+v", batch, ofSeries, result)
		}
		counts.add(result.Counts)
	}
	if counts != server.counts {
		t.Errorf("counted %+v, and the server %+v", counts, server.counts)
	}
	principals := map[string]bool{}
	for _, request := range server.requests {
		principals[request.PrincipalID] = true
	}
	if len(principals) != 3 {
		t.Errorf("principals: %v", principals)
	}
}

func TestStallCountsAgainstEveryDelayedCall(t *testing.T) {
	const stall = 300 * time.Millisecond
	result := runCalls(
		t,
		100,
		Options{Workers: 1, Rate: 1000, Target: FuncTarget(func(id DecisionID) (bool, error) {
			if id.Number == 0 {
				time.Sleep(stall)
			}
			return true, nil
		})},
	)
	// The first hundred were scheduled within 100 ms, so each waited 200 ms or more.
	if result.Latency.P50 < 200 || result.LongestGapMs < 300 || result.Unsent < 190 {
		t.Errorf("actual %+v", result)
	}
}

func TestFixedRateNeverRunsAhead(t *testing.T) {
	result, err := Run(t.Context(), Options{
		Workers: 8, Rate: 200, Duration: 100 * time.Millisecond,
		Target: FuncTarget(func(DecisionID) (bool, error) { return false, nil }),
		OnResult: func(result *CallResult) {
			if result.Sent.Before(result.Due) {
				t.Errorf("sent %s early", result.Due.Sub(result.Sent))
			}
		},
	})
	if err != nil || result.Calls > 20 || result.Fail != result.Calls {
		t.Errorf("actual %+v, %v", result, err)
	}
}

func TestWorkerFailsOverFromUnresponsiveServer(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	defer silent.Close()
	working := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"outcome":"PASS"}`)
	}))
	defer working.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	result, err := Run(ctx, Options{
		Workers: 1,
		Target: &HTTPTarget{
			URLs:     []string{silent.URL, working.URL},
			Template: newTemplate(t, 0),
			Timeout:  500 * time.Millisecond,
		},
		OnResult: func(result *CallResult) {
			if result.Pass > 0 {
				stop()
			}
		},
	})
	if err != nil || result.Pass != 1 || result.Error == 0 || result.NoResponse != result.Error {
		t.Errorf("actual %+v, %v", result, err)
	}
}
