package gateways_test

import (
	"testing"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
)

func TestGateways(t *testing.T) {
	for _, kind := range allKinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := startClusterAndBackend(t, kind).withNewGateway(t, gatewaytest.Options{})
			t.Run("a request is charged once", s.testRequestIsChargedOnce)
			t.Run("a denial is a 429 for any address or user agent", s.testDenial)
			t.Run("the SDK retries after a short denial", s.testSDKRetriesShortDenial)
			t.Run("other rejections keep their status", s.testOtherRejections)
			t.Run("a forged request id is ignored", s.testForgedRequestID)
			t.Run("a forged identity is ignored", s.testForgedIdentity)
			t.Run("forged X-Forwarded headers are ignored", s.testForgedForwardedHeaders)
			t.Run("a retry is charged once", s.testRetryIsChargedOnce)
			t.Run("every credential header reaches the gate", s.testCredentialHeaders)
			t.Run("responses have request id and CORS headers", s.testResponseHeaders)
			t.Run("an invalid gateway token is a server error", s.testInvalidGatewayToken)
			t.Run("a backend failure is not a gate error", s.testBackendFailure)
			if kind == gatewaytest.Nginx { // The other gateways verify certificates by default.
				t.Run("a node of another CA is not trusted", s.testUntrustedCA)
			}
			// These requests get no verdict, so they use a gateway and a backend that are not reconciled.
			isolated := deployment{kind: kind, cluster: s.cluster, backend: gatewaytest.StartBackend(t)}
			isolated = isolated.withNewGateway(t, gatewaytest.Options{})
			t.Run("an OPTIONS with a body is no preflight", isolated.testPreflightWithBody)
			t.Run("no protocol upgrade reaches the backend", isolated.testProtocolUpgrades)
			if kind == gatewaytest.Traefik {
				t.Run("an oversized body gets 413", isolated.testTraefikBodyLimit)
			}
			if kind == gatewaytest.Nginx {
				t.Run("a missing Host is a client error", isolated.testMissingHost)
			}
			if s.sendsBody() {
				t.Run("the body sets the cost", s.testCostFromBody)
			} else {
				t.Run("the application sends the body", s.testCostFromApplication)
			}
			// The remaining subtests kill nodes.
			t.Run("killing the leader fails no request", s.testLeaderKill)
			t.Run("the log agrees with the evidence", s.testAccessLogReconciles)
			t.Run("an outage is a 5xx", s.testOutage)
		})
	}
}
