package cli

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// TestDecisionCommands runs scripts with these commands:
//
//	exits CODE ARGS...  runs quorumgate and expects the exit code
//	start-cluster FILE  starts three nodes with a policy and sets QUORUMGATE_CLUSTER
//	kill-node NAME
func TestDecisionCommands(t *testing.T) {
	binary := clustertest.BuildBinary(t)
	type testKey struct{}
	type clusterKey struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/decisions",
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}], env.Values[clusterKey{}] = env.T(), new(*localcluster.Cluster)
			env.Setenv("GORACE", strings.TrimSpace(os.Getenv("GORACE")+" atexit_sleep_ms=0"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				err := ts.Exec(binary, args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					code, err = exit.ExitCode(), nil
				}
				if err != nil || strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit code %d (%v)", code, err)
				}
			},
			"start-cluster": func(ts *testscript.TestScript, _ bool, args []string) {
				cluster := clustertest.Start(ts.Value(testKey{}).(testing.TB),
					localcluster.Options{Policy: []byte(ts.ReadFile(args[0]))})
				*ts.Value(clusterKey{}).(**localcluster.Cluster) = cluster
				ts.Setenv(clusterVariable, cluster.Dir())
			},
			"kill-node": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check((*ts.Value(clusterKey{}).(**localcluster.Cluster)).Node(args[0]).Kill())
			},
		},
	})
}

func TestDiagnoseClusterReportsEachProblem(t *testing.T) {
	for expected, mutate := range map[string]func(*api.Status){
		"Healthy: n1 leads.":      func(*api.Status) {},
		"n1 and n3 have DIVERGED": func(s *api.Status) { s.Nodes[2].HistoryDigest = "other" },
		"Healthy": func(s *api.Status) {
			s.Nodes[2].HistoryDigest, s.Nodes[2].AppliedIndex = "other", 8
		},
		"losing one more voter":   func(s *api.Status) { s.Nodes[2].Role = api.RoleUnreachable },
		"n2 is not ready: behind": func(s *api.Status) { s.Nodes[1].Ready, s.Nodes[1].Problem = false, "behind" },
		"No leader":               func(s *api.Status) { s.Leader = "" },
		"has not formed":          func(s *api.Status) { s.Nodes = []api.NodeStatus{{Name: "n1"}} },
		"policy apply":            func(s *api.Status) { s.Nodes = []api.NodeStatus{{Name: "n1", Voter: true}} },
	} {
		status := api.Status{Leader: "n1"}
		for _, name := range []string{"n1", "n2", "n3"} {
			status.Nodes = append(
				status.Nodes,
				api.NodeStatus{
					Name:          name,
					Voter:         true,
					Ready:         true,
					PolicyVersion: 1,
					AppliedIndex:  9,
					HistoryDigest: "same",
				},
			)
		}
		mutate(&status)
		if actual := strings.Join(diagnoseCluster(status), "\n"); !strings.Contains(actual, expected) {
			t.Errorf("no %q in:\n%s", expected, actual)
		}
	}
}
