package nemesis

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const commandTimeout = 10 * time.Second

// runMemberCommand runs `quorumgate member <verb> <name>`.
func (e *episode) runMemberCommand(ctx context.Context, verb, name string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, e.Binary, "member", verb, name, "--cluster", e.Cluster.Dir()).
		CombinedOutput()
	if err != nil {
		return fmt.Errorf("member %s %s: %w: %s", verb, name, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// startMemberCommand runs a member command in the background, and cancels it when the episode ends. The command is
// allowed to fail while a fault is active.
func (e *episode) startMemberCommand(verb, name string) {
	ctx, interrupt := context.WithCancel(e.ctx)
	done := make(chan error)
	go func() { done <- e.runMemberCommand(ctx, verb, name) }()
	e.revertSteps = append(e.revertSteps, func() error {
		interrupt()
		if <-done != nil {
			e.addDetail("`member %s` did not finish under the fault", verb)
		}
		return nil
	})
}

func (e *episode) addMember(name string) error {
	err := e.WaitUntil(e.ctx, "`member add` to succeed", func() error { return e.runMemberCommand(e.ctx, "add", name) })
	if err != nil {
		return err
	}
	return e.waitForConvergence()
}

// removeMember retries `member remove` until it succeeds or the leader no longer lists the node, because an earlier
// attempt may have removed it.
func (e *episode) removeMember(name string) error {
	err := e.WaitUntil(e.ctx, "`member remove` to succeed", func() error {
		removeErr := e.runMemberCommand(e.ctx, "remove", name)
		if removeErr == nil {
			return nil
		}
		leader := e.Cluster.Node(testbed.FindLeader(e.PollMembers(e.ctx)))
		if leader == nil {
			return removeErr
		}
		status, err := leader.FetchStatus(e.ctx)
		if err != nil ||
			slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.Name == name && n.Member }) {
			return errors.Join(removeErr, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(e.DiscardMember(name), e.waitForConvergence())
}

func wipeNode(e *episode) error {
	name := selectEither(selectLeader, selectFollower)(e)[0]
	e.addDetail("wiped %s", e.formatNodes(name))
	e.repairSteps = append(e.repairSteps, func() error { return e.addMember(name) })
	// The empty node runs as a non-member for the rest of the episode, and still receives requests.
	return errors.Join(e.Wipe(name), e.RestartAll())
}

func transferLeadership(e *episode) error {
	name := selectFollower(e)[0]
	e.addDetail("requested a leadership transfer to %s", name)
	e.startMemberCommand("transfer", name)
	return nil
}

func resizeCluster(e *episode) error {
	if size := len(e.Members()); size == testbed.MaxNodeCount ||
		size > testbed.InitialNodeCount && e.random.IntN(2) == 0 {
		name := selectEither(selectLeader, selectFollower)(e)[0]
		e.addDetail("removed %s", e.formatNodes(name))
		e.startMemberCommand("remove", name)
		e.repairSteps = slices.Insert(e.repairSteps, 0, func() error { return e.removeMember(name) })
		return nil
	}
	name, err := e.StartNewMember()
	if err != nil {
		return err
	}
	e.addDetail("added %s", name)
	e.startMemberCommand("add", name)
	e.repairSteps = slices.Insert(e.repairSteps, 0, func() error { return e.addMember(name) })
	return nil
}
