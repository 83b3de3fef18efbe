package gatewaytest

import (
	"testing"
	"time"
)

// TestEnvoyLimits checks the settings that are too large or too slow to reach in a test.
func TestEnvoyLimits(t *testing.T) {
	const (
		nodeConnectionLimit = 16384
		nodeIdleTimeout     = 5 * time.Minute
		sdkTimeout          = 10 * time.Minute
	)
	config := readEnvoyConfig(t, ReadFile(t, "envoy/envoy.yaml"))
	for _, cluster := range []envoyCluster{config.backendCluster, config.gateCluster} {
		if actual := cluster.getConcurrencyLimit(); actual < nodeConnectionLimit {
			t.Errorf("cluster %s allows %d concurrent requests, expected %d", cluster.Name, actual, nodeConnectionLimit)
		}
	}
	if actual := config.gateCluster.getIdleTimeout(); actual >= nodeIdleTimeout {
		t.Errorf("idle_timeout is %s, expected less than a node's %s", actual, nodeIdleTimeout)
	}
	if actual := config.manager.getStreamIdleTimeout(); actual <= sdkTimeout {
		t.Errorf("stream_idle_timeout is %s, expected more than the SDKs' %s", actual, sdkTimeout)
	}
}

func TestEnvoyRetrySelectsAnotherNode(t *testing.T) {
	e := &envoy{envoyConfig: readEnvoyConfig(t, ReadFile(t, "envoy/envoy.yaml"))}
	failedNode := e.selectNode(nil)
	// Concurrent requests advance the round robin until failedNode is next.
	for range len(e.nodes) - 1 {
		e.selectNode(nil)
	}
	if e.selectNode([]string{failedNode}) == failedNode {
		t.Errorf("the retry selected %s again", failedNode)
	}
}
