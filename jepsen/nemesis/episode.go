package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/sleep"
	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

// leaderTimeout bounds the search for the current leader. After it, the first member is targeted instead.
const leaderTimeout = 2 * time.Second

// episode is an Episode in progress. An injection function starts its fault and returns. It registers any later work
// in runDuringFault, revertSteps or repairSteps.
type episode struct {
	Episode
	*testbed.Testbed
	ctx    context.Context
	random *rand.Rand
	// leader is the node that was leader when the episode started.
	leader  string
	details []string
	// runDuringFault runs while the faults are active. By default it sleeps for Duration.
	runDuringFault func() error
	// revertSteps run before the network is healed and the nodes are restarted. repairSteps run afterwards.
	revertSteps, repairSteps []func() error
}

// Run executes one episode and records it in the history.
func Run(ctx context.Context, cluster *testbed.Testbed, plan Episode) (history.Fault, error) {
	e := &episode{Episode: plan, Testbed: cluster, ctx: ctx, random: rand.New(rand.NewPCG(plan.Seed, 0))}
	e.runDuringFault = func() error { return e.sleep(e.Duration) }
	if plan.Faults[0].isExclusive {
		if err := cluster.WaitForConvergence(ctx); err != nil {
			return history.Fault{}, err
		}
	}
	e.findLeader()

	fault := history.Fault{Span: history.Span{Start: cluster.Recorder.Now()}}
	var names []string
	var err error
	for _, kind := range plan.Faults {
		names, err = append(names, kind.Name), errors.Join(err, kind.inject(e))
	}
	if err == nil {
		err = e.runDuringFault()
	}
	err = errors.Join(err, runSteps(e.revertSteps), cluster.Network.Heal(), cluster.RestartAll())
	if err == nil {
		err = runSteps(e.repairSteps)
	}
	fault.End = cluster.Recorder.Now()
	fault.Kind, fault.Detail = strings.Join(names, " + "), strings.Join(e.details, "; ")
	cluster.Recorder.Update(func(h *history.History) { h.Faults = append(h.Faults, fault) })

	if err == nil && plan.WaitForRecovery {
		err = cluster.WaitForVerdict(ctx)
	}
	if err != nil {
		return fault, fmt.Errorf("%s: %w", fault.Kind, err)
	}
	return fault, e.sleep(plan.PauseAfter)
}

func runSteps(steps []func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (e *episode) addDetail(format string, args ...any) {
	e.details = append(e.details, fmt.Sprintf(format, args...))
}

func (e *episode) sleep(duration time.Duration) error {
	sleep.For(e.ctx, duration)
	return e.ctx.Err()
}

func (e *episode) waitForConvergence() error { return e.WaitForConvergence(e.ctx) }

func (e *episode) findLeader() {
	for deadline := time.Now().Add(leaderTimeout); time.Now().Before(deadline); {
		if e.leader = testbed.FindLeader(e.PollMembers(e.ctx)); e.leader != "" || e.sleep(30*time.Millisecond) != nil {
			break
		}
	}
	if e.leader == "" {
		e.leader = e.Members()[0]
	}
}

// nodeSelector selects the nodes that a fault affects.
type nodeSelector func(*episode) []string

func selectLeader(e *episode) []string   { return []string{e.leader} }
func selectFollower(e *episode) []string { return e.listFollowers()[:1] }
func selectAllNodes(e *episode) []string { return e.Members() }

func selectMajority(e *episode) []string {
	members := e.shuffleNames(e.Members())
	return members[:len(members)/2+1]
}

func selectEither(one, other nodeSelector) nodeSelector {
	return func(e *episode) []string {
		if e.random.IntN(2) == 0 {
			return one(e)
		}
		return other(e)
	}
}

// listFollowers returns the members other than the leader, in random order.
func (e *episode) listFollowers() []string { return e.shuffleNames(e.listOtherMembers(e.leader)) }

func (e *episode) listOtherMembers(node string) []string {
	return slices.DeleteFunc(e.Members(), func(name string) bool { return name == node })
}

func (e *episode) shuffleNames(names []string) []string {
	e.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}

// formatNodes formats names for the report, and labels the leader.
func (e *episode) formatNodes(names ...string) string {
	names = slices.Sorted(slices.Values(names))
	if i := slices.Index(names, e.leader); i >= 0 {
		names[i] += " (leader)"
	}
	return strings.Join(names, ", ")
}
