package measure

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func TestPlateauCheckRejectsGrowth(t *testing.T) {
	for expected, runs := range map[bool][][]float64{
		true:  {{10, 50, 100, 80, 105, 90}},
		false: {{10, 20, 30, 40, 50, 60}, {10, 10}},
	} {
		for _, samples := range runs {
			if actual := checkPlateau("memory", samples); actual.Met != expected {
				t.Errorf("%v: %+v", samples, actual)
			}
		}
	}
}

func TestRetentionCheckRejectsOversizedLedger(t *testing.T) {
	if !checkRetention([]float64{10, 64, 60}, 64<<20).Met || checkRetention([]float64{10, 80, 60}, 64<<20).Met {
		t.Error("expected a 64 MiB bound to accept a peak of 64 MiB and reject 80 MiB")
	}
}

func TestOverloadTargetsAreIndependent(t *testing.T) {
	for missed, breakTarget := range []func(*loadStats){
		func(stats *loadStats) { stats.errorCount = 100 },
		func(stats *loadStats) { stats.verdictCount, stats.errorCount = 70, 230 },
		func(stats *loadStats) { stats.rejectionLatenciesMs = []float64{2000} },
	} {
		stats := &loadStats{
			intendedCount:        300,
			rejectionLatenciesMs: []float64{5},
			seconds:              1,
			verdictCount:         90,
			errorCount:           210,
		}
		breakTarget(stats)
		for i, target := range stats.evaluateTargets("many", 100, 0) {
			if target.Met == (i == missed) {
				t.Errorf("breaking target %d gave %+v", missed, target)
			}
		}
	}
}

// The test checks only that each target is measured, because whether it is met depends on the machine.
func TestEachMeasurementRuns(t *testing.T) {
	light := Traffic{Connections: 4, Batch: 2, Length: 200 * time.Millisecond}
	for line, measure := range map[string]func(Setup) ([]Target, error){
		"rolling restart": func(s Setup) ([]Target, error) { return RunFailover(t.Context(), s, 1) },
		"memory MiB":      func(s Setup) ([]Target, error) { return RunSaturation(t.Context(), s, light) },
		"bystanders":      func(s Setup) ([]Target, error) { return RunOverload(t.Context(), s, light) },
	} {
		t.Run(line, func(t *testing.T) {
			var out strings.Builder
			targets, err := measure(Setup{Binary: clustertest.BuildBinary(t), Dir: t.TempDir(), Out: &out})
			if err != nil || len(targets) < 4 || !strings.Contains(out.String(), line) {
				t.Errorf("%v, %+v\n%s", err, targets, out.String())
			}
		})
	}
}
