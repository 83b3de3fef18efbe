package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/loadgen"
)

const (
	saturationSamples = 60
	// maxGrowthRatio is the highest ratio between the peaks of the last and middle thirds of a run that counts as a
	// plateau.
	maxGrowthRatio = 1.10
	mebibyte       = 1 << 20
)

// Traffic describes a heavy load.
type Traffic struct {
	Connections int
	// Batch is the number of requests per call. With 0, the single-request endpoint is used.
	Batch  int
	Length time.Duration
}

// RunSaturation runs a closed loop and samples the highest memory and disk usage of any node. The ledger grows until
// retention prunes it, so it is checked against that bound. Memory and the remaining disk usage must plateau.
func RunSaturation(ctx context.Context, setup Setup, traffic Traffic) ([]Target, error) {
	c, err := setup.startCluster(ctx, defaultWindow)
	if err != nil {
		return nil, err
	}
	defer c.Kill()
	options := loadgen.ConsumeOptions{Tenant: "saturation", Principals: principalCount, Batch: traffic.Batch}
	target, targetErr := c.newLoadTarget(options, nil)
	before, err := c.sampleUsage(ctx)
	if err := errors.Join(targetErr, err); err != nil {
		return nil, err
	}
	var memory, disk, evidence []float64
	var sampleErr error
	latest := before
	fmt.Fprintln(setup.Out, "seconds  decisions/s  p99 ms   errors  term  memory MiB  Raft MiB  ledger MiB")
	result, err := loadgen.Run(ctx, loadgen.Options{
		Target:   target,
		Workers:  traffic.Connections,
		Duration: traffic.Length,
		Interval: max(time.Second, traffic.Length/saturationSamples),
		OnInterval: func(step loadgen.Interval) {
			now, err := c.sampleUsage(ctx)
			if err != nil {
				sampleErr = err
				return
			}
			latest, memory, disk = now, append(memory, now.memoryMiB), append(disk, now.raftMiB)
			evidence = append(evidence, now.ledgerMiB)
			fmt.Fprintf(setup.Out, "%7.0f %12.0f %7.1f %8d %5d %11.0f %9.0f %11.0f\n",
				step.EndSeconds, step.DecisionsPerSecond, step.Latency.P99, step.Error, now.term, now.memoryMiB,
				now.raftMiB, now.ledgerMiB)
		},
	})
	if err == nil && sampleErr == nil {
		latest, sampleErr = c.sampleUsage(ctx)
	}
	if err := errors.Join(err, sampleErr, ctx.Err()); err != nil {
		return nil, err
	}
	return []Target{
		{
			"no election",
			fmt.Sprintf("term %d at the start and %d at the end", before.term, latest.term),
			latest.term == before.term,
		},
		{
			"no error",
			fmt.Sprintf("%.0f decisions a second and %d errors %s",
				result.DecisionsPerSecond, result.Error, result.FirstError),
			result.Error == 0,
		},
		checkPlateau("memory", memory),
		checkPlateau("disk, apart from the ledger,", disk),
		checkRetention(append(evidence, latest.ledgerMiB), cmp.Or(setup.EvidenceMaxBytes, ledger.DefaultMaxBytes)),
	}, nil
}

func checkPlateau(resourceName string, samplesMiB []float64) Target {
	target, third := Target{Claim: resourceName + " levels off", Measured: "the run is too short"}, len(samplesMiB)/3
	if third > 0 {
		middle, last := slices.Max(samplesMiB[third:2*third]), slices.Max(samplesMiB[2*third:])
		target.Measured = fmt.Sprintf("at most %.0f MiB in the middle third and %.0f MiB in the last", middle, last)
		target.Met = last <= middle*maxGrowthRatio
	}
	return target
}

// checkRetention allows a margin of maxGrowthRatio for the records written between two prunings.
func checkRetention(samplesMiB []float64, maxBytes int64) Target {
	peakMiB, boundMiB := slices.Max(samplesMiB), float64(maxBytes)/mebibyte
	return Target{
		"the ledger stays within evidence.max_bytes",
		fmt.Sprintf("at most %.0f of %.0f MiB", peakMiB, boundMiB),
		peakMiB <= boundMiB*maxGrowthRatio,
	}
}

// resourceUsage has the highest values of any node.
type resourceUsage struct {
	term                          uint64
	memoryMiB, raftMiB, ledgerMiB float64
}

func (c *cluster) sampleUsage(ctx context.Context) (peak resourceUsage, err error) {
	for _, node := range c.Nodes() {
		if !node.Running() {
			return peak, node.ExitReport()
		}
		resident, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(node.PID())).Output()
		if err != nil {
			return peak, fmt.Errorf("running ps: %w", err)
		}
		kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(resident)), 64)
		if err != nil {
			return peak, err
		}
		ledgerMiB := measureDirectoryMiB(filepath.Join(node.DataDir, "ledger"))
		peak.memoryMiB, peak.ledgerMiB = max(peak.memoryMiB, kibibytes/1024), max(peak.ledgerMiB, ledgerMiB)
		peak.raftMiB = max(peak.raftMiB, measureDirectoryMiB(node.DataDir)-ledgerMiB)
	}
	status, err := c.AdminClient().Status(ctx)
	for _, node := range status.Nodes {
		peak.term = max(peak.term, node.Term)
	}
	return peak, err
}

// measureDirectoryMiB returns the total size of the files below dir. It skips files that are deleted concurrently.
func measureDirectoryMiB(dir string) (size float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size()) / mebibyte
			}
		}
		return nil
	})
	return size
}
