package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster"
)

const (
	watchInterval = 250 * time.Millisecond
	// restartDelay gives the user time to send requests while a node is down.
	restartDelay = 5 * time.Second
	// restartDelayAfterFailure is longer because a node that exited with an error is likely to do so again.
	restartDelayAfterFailure = 30 * time.Second
)

// superviseNodes reports and restarts nodes that exit, and reports leader changes, until ctx is canceled.
func (d *devCluster) superviseNodes(ctx context.Context) {
	restartAt := map[*localcluster.Node]time.Time{}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, node := range d.Nodes() {
			restartTime, isDown := restartAt[node]
			switch {
			case !isDown && !node.Running():
				restartAt[node] = time.Now().Add(d.reportExit(node))
			case isDown && time.Now().After(restartTime):
				if err := node.Start(); err != nil {
					fmt.Fprintln(d.out, err)
					restartAt[node] = time.Now().Add(restartDelayAfterFailure)
					continue
				}
				delete(restartAt, node)
				fmt.Fprintf(d.out, "%s is back, as pid %d.\n", node.Name, node.PID())
			}
		}
		d.reportLeader(ctx)
	}
}

// reportExit prints why node exited, and returns the delay before its restart.
func (d *devCluster) reportExit(node *localcluster.Node) time.Duration {
	// The process has already exited. Kill marks the exit as expected, so that WaitForLeader does not fail on it.
	_ = node.Kill()
	delay, exitReason := restartDelay, "was stopped"
	if exit, ok := errors.AsType[*exec.ExitError](node.Wait()); ok && exit.Exited() {
		fmt.Fprintln(d.out, node.ExitReport())
		delay, exitReason = restartDelayAfterFailure, "failed"
	} else if ok {
		exitReason = "was killed"
	}
	running := 0
	for _, other := range d.Nodes() {
		if other.Running() {
			running++
		}
	}
	effect := "The other nodes continue to serve."
	if running <= len(d.Nodes())/2 {
		effect = "Without a quorum, requests get 503."
	}
	fmt.Fprintf(d.out, "%s (pid %d) %s, and restarts in %v. %s\n", node.Name, node.PID(), exitReason, delay, effect)
	if node == d.leader {
		d.leader = nil
	}
	return delay
}

func (d *devCluster) reportLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	leader, err := d.WaitForLeader(ctx)
	if err != nil || leader == d.leader {
		return
	}
	d.leader = leader
	fmt.Fprintf(d.out, "%s (pid %d) now leads.\n", leader.Name, leader.PID())
	if leader == d.curlTarget {
		fmt.Fprintf(d.out, "The request above goes to %s. Before you kill that too, switch to this one:\n", leader.Name)
		d.printCurlCommand()
		fmt.Fprintf(d.out, "The console on %s is at %s\n", d.curlTarget.Name, d.buildConsoleURL())
	}
}
