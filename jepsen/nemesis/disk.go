package nemesis

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/testutil/faults"
)

// failDisk injects a disk fault into one node, the leader with probability 3/4, and returns the node's name. The
// fault lasts until the other nodes decide a request without it.
func (e *episode) failDisk(disk faults.Disk) (string, error) {
	name := selectEither(selectLeader, selectEither(selectLeader, selectFollower))(e)[0]
	e.addDetail("the disk of %s is %s", e.formatNodes(name), disk)
	e.revertSteps = append(e.revertSteps, func() error { return e.setDiskFault(name, "") })
	e.runDuringFault = func() error {
		if err := e.sleep(e.Duration); err != nil {
			return err
		}
		return e.WaitForVerdict(e.ctx)
	}
	return name, e.setDiskFault(name, disk)
}

// setDiskFault sets the disk fault of the node called name. An empty disk value clears it.
func (e *episode) setDiskFault(name string, disk faults.Disk) error {
	return e.UpdateFaults(name, func(s *faults.Settings) { s.Disk = disk })
}

func hangDisk(e *episode) error {
	_, err := e.failDisk(faults.DiskHung)
	return err
}

func fillDisk(e *episode) error {
	name, err := e.failDisk(faults.DiskFull)
	e.AllowExit(name)
	e.revertSteps = append(e.revertSteps, func() error { return e.stopFailedNode(name) })
	return err
}

func (e *episode) stopFailedNode(name string) error {
	lastLogLine, err := e.StopFailedNode(name)
	if lastLogLine != "" {
		e.addDetail("it exited: %s", lastLogLine)
	}
	return err
}

func cutPower(e *episode) error {
	names := selectEither(selectMajority, selectAllNodes)(e)
	e.addDetail("cut the power of %s", e.formatNodes(names...))
	if err := e.Kill(names...); err != nil {
		return err
	}
	for _, name := range names {
		lost, err := faults.SimulatePowerLoss(e.Cluster.Node(name).DataDir)
		if errors.Is(err, faults.ErrSyncDetectionUnsupported) {
			e.addDetail("no power loss simulated: %v", err)
			return nil
		} else if err != nil {
			return err
		}
		if len(lost) > 0 {
			e.addDetail("%s lost the end of %v", name, lost)
		}
	}
	return nil
}

// loseUnsyncedWrites detects a leader that counts its own log toward the quorum before syncing it. The leader's disk
// writes hang, and it reaches one follower fewer than it needs to commit without itself. It is then killed together
// with those followers, and restarts first.
func loseUnsyncedWrites(e *episode) error {
	followers := e.listFollowers()
	reachable, partitioned := followers[:(len(followers)+1)/2], followers[(len(followers)+1)/2:]
	e.addDetail("%s lost the writes that only %s had stored", e.formatNodes(e.leader), e.formatNodes(reachable...))
	e.runDuringFault = func() error {
		err := errors.Join(
			e.sleep(e.Duration/4),
			e.Kill(append(selectLeader(e), reachable...)...),
			e.setDiskFault(e.leader, ""),
			e.Network.Heal(),
			e.Restart(e.leader),
		)
		if err != nil || len(partitioned) < len(reachable) {
			return err // With an even number of members, the remaining nodes are not a majority.
		}
		return e.WaitForVerdict(e.ctx)
	}
	// Data in flight at the partition arrives after healing, so the write that hangs must be a later one.
	return errors.Join(
		e.partitionNodes(partitioned, append(selectLeader(e), reachable...)),
		e.sleep(100*time.Millisecond),
		e.setDiskFault(e.leader, faults.DiskHung),
	)
}

func findLogFile(dataDir string) (string, error) { return filepath.Join(dataDir, faults.LogFile), nil }

func findNewestSnapshot(dataDir string) (newest string, err error) {
	paths, _ := filepath.Glob(filepath.Join(dataDir, faults.SnapshotsDir, "*.snap"))
	var newestAt time.Time
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.ModTime().Before(newestAt) {
			newest, newestAt = path, info.ModTime()
		}
	}
	if newest == "" {
		return "", fmt.Errorf("%s contains no snapshot", dataDir)
	}
	return newest, nil
}

// newCorruptionFault returns a fault that corrupts the file that findFile selects, and restarts its node. The node
// may exit, or serve if it does not read the corrupt bytes. In that case it is made leader, so that the checkers see
// any corruption it would replicate. In both cases it is then wiped and added again.
func newCorruptionFault(findFile func(dataDir string) (string, error)) func(*episode) error {
	return func(e *episode) error {
		name := selectEither(selectLeader, selectFollower)(e)[0]
		node := e.Cluster.Node(name)
		err := e.WaitUntil(e.ctx, "a file to corrupt", func() error {
			_, err := findFile(node.DataDir)
			return err
		})
		if err := errors.Join(err, e.Kill(name)); err != nil {
			return err
		}
		path, err := findFile(node.DataDir)
		if err != nil {
			return err
		}
		if err := errors.Join(e.corruptFile(name, path), e.RestartAll()); err != nil {
			return err
		}
		e.AllowExit(name)
		e.runDuringFault = func() error { return e.exerciseCorruptedNode(name) }
		e.revertSteps = append(e.revertSteps, func() error { return errors.Join(e.stopFailedNode(name), e.Wipe(name)) })
		e.repairSteps = append(e.repairSteps, func() error { return e.addMember(name) })
		return nil
	}
}

func (e *episode) corruptFile(name, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// Most of a log file is empty pages, so select a non-zero byte.
	var nonZeroOffsets []int
	for offset, value := range content {
		if value != 0 {
			nonZeroOffsets = append(nonZeroOffsets, offset)
		}
	}
	if len(nonZeroOffsets) == 0 {
		return fmt.Errorf("%s is empty", path)
	}
	offset := nonZeroOffsets[e.random.IntN(len(nonZeroOffsets))]
	if e.random.IntN(2) == 0 {
		e.addDetail("truncated %s of %s from %d bytes to %d",
			filepath.Base(path), e.formatNodes(name), len(content), offset)
		return os.Truncate(path, int64(offset))
	}
	e.addDetail("flipped a bit at byte %d of %s of %s", offset, filepath.Base(path), e.formatNodes(name))
	content[offset] ^= 1 << e.random.IntN(8)
	return os.WriteFile(path, content, 0o600)
}

func (e *episode) exerciseCorruptedNode(name string) error {
	running := e.Cluster.Node(name).Running
	err := e.WaitUntil(e.ctx, "the corrupted node to serve or exit", func() error {
		var status api.NodeStatus
		for _, node := range e.PollMembers(e.ctx).Nodes {
			if node.Name == name {
				status = node
			}
		}
		if running() && !status.Ready {
			return fmt.Errorf("%s reports %+v", name, status)
		}
		return nil
	})
	if err != nil || !running() {
		return err
	}
	e.addDetail("it served")
	// Both calls may fail, because the node can still read the corrupt bytes and exit.
	_ = e.runMemberCommand(e.ctx, "transfer", name)
	_ = e.RecordStateDigests(e.ctx)
	return e.sleep(e.Duration / 2)
}
