package gateways_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func (s deployment) testInvalidGatewayToken(t *testing.T) {
	s.expectBackendRequests(t, 0)
	u := s.withNewGateway(t, gatewaytest.Options{Token: "qg_of_another_cluster"}).newUser(t)
	if err := u.sendChat(0); s.kind == gatewaytest.Envoy {
		u.expectServerError(err)
	} else {
		u.expectRejection(err, http.StatusInternalServerError, "rate_limiter_error")
	}
}

func (s deployment) testBackendFailure(t *testing.T) {
	broken := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	)
	defer broken.Close()
	s.Gateway = gatewaytest.Start(t, s.kind,
		gatewaytest.Options{Cluster: s.cluster, Backend: broken.Listener.Addr().String()})
	u, status := s.newUser(t), http.StatusBadGateway
	if s.kind == gatewaytest.Envoy {
		status = http.StatusServiceUnavailable
	}
	err := u.sendChat(0)
	if rejection, ok := errors.AsType[*openai.Error](err); !ok || rejection.StatusCode != status ||
		rejection.Code != "" {
		t.Errorf("expected the gateway's own %d, actual %v", status, err)
	}
	u.expectSpentUnits(chatUnits)
}

func (s deployment) testUntrustedCA(t *testing.T) {
	s.expectBackendRequests(t, 0)
	other := clustertest.Prepare(t, localcluster.Options{})
	u := s.withNewGateway(t, gatewaytest.Options{CAFile: filepath.Join(other.Dir(), "ca.pem")}).newUser(t)
	u.expectRejection(u.sendChat(0), http.StatusServiceUnavailable, "rate_limiter_unavailable")
}

func (s deployment) testLeaderKill(t *testing.T) {
	const workers, requests, killAt = 8, 200, 50
	s.expectBackendRequests(t, requests)
	u := s.newUser(t)
	leader, err := s.cluster.WaitForLeader(clustertest.NewContext(t))
	u.requireNoError(err)
	var sent atomic.Int32
	var workerGroup sync.WaitGroup
	for range workers {
		workerGroup.Go(func() {
			for number := sent.Add(1); number <= requests; number = sent.Add(1) {
				if number == killAt {
					if err := leader.Kill(); err != nil {
						t.Error(err)
					}
				}
				if err := u.sendPost("other"); err != nil {
					t.Errorf("request %d: %v", number, err)
					return
				}
			}
		})
	}
	workerGroup.Wait()
	u.expectSpentUnits(requests)
}

// testOutage kills the remaining nodes one by one, which removes the quorum and then the last node.
func (s deployment) testOutage(t *testing.T) {
	s.expectBackendRequests(t, 0)
	u := s.newUser(t)
	for _, node := range s.cluster.Nodes() {
		if !node.Running() {
			continue
		}
		u.requireNoError(node.Kill())
		var response *http.Response
		err := u.sendChat(0, browserOrigin, option.WithResponseInto(&response))
		if s.sendsBody() {
			u.expectServerError(err) // Traefik and Envoy generate their own error response.
		} else {
			rejection := u.expectRejection(err, http.StatusServiceUnavailable, "rate_limiter_unavailable")
			if rejection.header.Get("Retry-After") != "1" {
				t.Errorf("expected Retry-After: 1, actual headers %v", rejection.header)
			}
		}
		assertCORSHeaders(t, response.Header)
	}
}
