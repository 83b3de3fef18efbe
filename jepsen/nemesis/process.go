package nemesis

import (
	"errors"
	"time"

	"github.com/quorumgate/quorumgate/internal/testutil/faults"
)

func newKillFault(selectNodes nodeSelector) func(*episode) error {
	return func(e *episode) error {
		names := selectNodes(e)
		e.addDetail("killed %s", e.formatNodes(names...))
		return e.Kill(names...)
	}
}

func terminateLeader(e *episode) error {
	// A node that has just started may not have installed its signal handler yet.
	if err := e.waitForConvergence(); err != nil {
		return err
	}
	e.findLeader()
	e.addDetail("stopped %s", e.formatNodes(e.leader))
	e.Terminate(e.leader)
	return nil
}

func newPauseFault(selectNodes nodeSelector) func(*episode) error {
	return func(e *episode) (err error) {
		names := selectNodes(e)
		e.addDetail("paused %s", e.formatNodes(names...))
		for _, name := range names {
			err = errors.Join(err, e.Cluster.Node(name).Pause())
		}
		return err
	}
}

var clockJumps = []time.Duration{time.Second, 10 * time.Second, time.Hour, 24 * time.Hour}

func newClockJumpFault(selectNodes nodeSelector) func(*episode) error {
	return func(e *episode) (err error) {
		names := selectNodes(e)
		setClockOffset := func(name string, offset time.Duration) error {
			return e.UpdateFaults(name, func(s *faults.Settings) { s.WallOffsetMs = offset.Milliseconds() })
		}
		// A clock is reset only after its node has restarted with the wrong time, and the next episode starts only
		// after every node has stored an entry with the correct time. Otherwise two jumps could span one restart.
		e.repairSteps = append(e.repairSteps, e.waitForConvergence)
		for _, name := range names {
			offset := clockJumps[e.random.IntN(len(clockJumps))] * time.Duration(1-2*e.random.IntN(2))
			e.addDetail("moved the clock of %s by %v", e.formatNodes(name), offset)
			err = errors.Join(err, setClockOffset(name, offset))
			e.repairSteps = append(e.repairSteps, func() error { return setClockOffset(name, 0) })
		}
		waitForSettingsReload := func() error { return e.sleep(2 * faults.SettingsPollInterval) }
		e.repairSteps = append(e.repairSteps, waitForSettingsReload, e.waitForConvergence)
		return err
	}
}
