package clustertest

import (
	"errors"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
)

// DecideRequests sends requests with timeouts long enough for a slow machine, and returns the number that passed.
// It fails the test if any request receives no verdict.
func DecideRequests(t testing.TB, cluster *localcluster.Cluster, requests ...client.Request) (passCount int) {
	t.Helper()
	token, err := cluster.Directory().ReadGatewayToken()
	if err != nil {
		t.Fatal(err)
	}
	gateway, err := client.New(
		client.Config{
			Endpoints:      cluster.Directory().URLs(),
			Token:          token,
			Timeout:        30 * time.Second,
			AttemptTimeout: 10 * time.Second,
		},
	)
	if err != nil {
		t.Fatal(err)
	}
	defer gateway.Close()
	for _, result := range gateway.ConsumeBatch(NewContext(t), requests) {
		if result.Err == nil {
			passCount++
		} else if _, denied := errors.AsType[*client.DeniedError](result.Err); !denied {
			t.Fatal(result.Err)
		}
	}
	return passCount
}
