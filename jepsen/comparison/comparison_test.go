package comparison

import (
	"os"
	"os/exec"
	"testing"

	"github.com/quorumgate/quorumgate/benchmarks/redisgate"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

var machineLost = Scenarios[len(Scenarios)-1]

func TestQuorumgateAdmitsNothingBeyondTheLimit(t *testing.T) {
	t.Parallel()
	outcome, err := RunRound(t.Context(), NewQuorumgate(clustertest.BuildBinary(t, "faults")), machineLost, t.TempDir())
	if err != nil || outcome.ExcessUnits != 0 || outcome.OutageMs < float64(Lag.Milliseconds()) {
		t.Errorf("%+v, %v", outcome, err)
	}
}

// The amount that Redis loses depends on timing, so it is not asserted. A round ends only after denials, which
// require a completed failover.
func TestRedisFailsOver(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath(redisgate.Program); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", redisgate.Program)
	}
	outcome, err := RunRound(t.Context(), Redis, machineLost, t.TempDir())
	if err != nil || outcome.OutageMs < 1000 {
		t.Errorf("%+v, %v", outcome, err)
	}
}
