package gateways_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/option"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// buildEdgePolicy returns a policy that trusts Cloudflare's headers and treats a request without a score as a bot.
func buildEdgePolicy(t *testing.T, kind gatewaytest.Kind) string {
	return `version: 2
tiers: [{name: free, limits: [{name: base, capacity: 1000, refill: 1/24h}]}]
routes: [{name: any, match: {path: /v1/any}, cost: 1, missing_signals: suspect}]
rules:
  - {name: bots, match: {bot_score_below: 30}, count_by: [principal], limit: {capacity: 1, refill: 1/24h}}
` + gatewaytest.ReadFile(t, string(kind)+"/policy.yaml") + "    signals: {edge: cloudflare}\n"
}

func TestSignalsAreAcceptedOnlyFromEdge(t *testing.T) {
	for _, kind := range allKinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := startClusterAndBackend(t, kind)
			if err := s.cluster.ApplyPolicy(clustertest.NewContext(t), []byte(buildEdgePolicy(t, kind))); err != nil {
				t.Fatal(err)
			}
			t.Run("a client's own score is stripped", s.withNewGateway(t, gatewaytest.Options{}).testForgedSignals)
			if kind == gatewaytest.Caddy || kind == gatewaytest.Nginx {
				behindEdge := s.withNewGateway(t, gatewaytest.Options{EdgeSecret: "from-the-edge"})
				t.Run("bypassing the edge fails", behindEdge.testEdgeSecretRequired)
			}
		})
	}
}

var humanBotScore = option.WithHeader("Cf-Bot-Score", "99")

func (s deployment) testForgedSignals(t *testing.T) {
	s.expectBackendRequests(t, 1)
	u := s.newUser(t)
	u.requireNoError(u.sendPost("any", humanBotScore))
	u.expectRejection(u.sendPost("any", humanBotScore), http.StatusTooManyRequests, "rate_limit_exceeded")
}

func (s deployment) testEdgeSecretRequired(t *testing.T) {
	s.expectBackendRequests(t, 3)
	u, viaEdge := s.newUser(t), option.WithHeader("X-Edge-Secret", "from-the-edge")
	for _, secret := range []option.RequestOption{
		option.WithHeaderDel("X-Edge-Secret"), option.WithHeader("X-Edge-Secret", "guess"),
	} {
		var response *http.Response
		err := u.sendPost("any", humanBotScore, secret, option.WithResponseInto(&response))
		if response == nil || response.StatusCode != http.StatusForbidden {
			t.Fatalf("expected status 403 without the edge secret, actual %v", err)
		}
	}
	u.requireNoError(u.sendPost("any", viaEdge, option.WithHeader("Cf-Bot-Score", "1")))
	u.expectRejection(u.sendPost("any", viaEdge, option.WithHeader("Cf-Bot-Score", "1")), http.StatusTooManyRequests,
		"rate_limit_exceeded")
	u.requireNoError(u.sendPost("any", viaEdge, humanBotScore))
	u.requireNoError(u.sendPost("any", viaEdge, humanBotScore, option.WithHeader("Cf-Ray", "00000000000000aa-CDG")))
	if s.lastBackendRequest().Header.Get("X-Edge-Secret") != "" {
		t.Error("the edge's secret reached the backend")
	}
	clustertest.WaitUntil(t, "the edge's id is in the access log", func() bool {
		log, err := os.ReadFile(s.AccessLog)
		return err == nil && strings.Contains(string(log), "00000000000000aa")
	})
}
