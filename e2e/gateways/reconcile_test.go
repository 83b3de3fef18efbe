package gateways_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/internal/evidence/audit/reconcile"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// testAccessLogReconciles reconciles the gateway's access log with the evidence.
func (s deployment) testAccessLogReconciles(t *testing.T) {
	backendRequestCount := uint64(len(s.backend.Requests()))
	if !s.sendsBody() {
		backendRequestCount -= pricedRequestCount // They went through another gateway.
	}
	var report struct {
		Summary reconcile.Summary `json:"summary"`
	}
	clustertest.WaitUntil(t, "the log has its last lines", func() bool {
		// --partial is required because the tests also call the cluster directly, to read balances.
		output, err := exec.CommandContext(t.Context(), clustertest.BuildBinary(t),
			"evidence", "reconcile", s.AccessLog, "--partial", "--json", "--cluster", s.cluster.Dir()).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			t.Fatalf("%s%.2000s", exit.Stderr, output)
		}
		if err = errors.Join(err, json.Unmarshal(output, &report)); err != nil {
			t.Fatal(err)
		}
		return report.Summary.Admitted >= backendRequestCount
	})
	if actual := report.Summary; actual.Admitted != backendRequestCount || actual.RejectedAfterFail < 2 {
		t.Errorf("%d requests were dispatched, and reconcile says %+v", backendRequestCount, actual)
	}
}
