package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var waitUntil = clustertest.WaitUntil

func runCommand(t *testing.T, dir string, args ...string) (string, error) {
	t.Helper()
	binary := clustertest.BuildBinary(t)
	commandArgs := append([]string{"--cluster", dir}, args...)
	output, err := exec.CommandContext(clustertest.NewContext(t), binary, commandArgs...).CombinedOutput()
	return string(output), err
}

func requireSuccess(t *testing.T, dir string, args ...string) string {
	t.Helper()
	output, err := runCommand(t, dir, args...)
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return output
}

func assertCommandFails(t *testing.T, substring, dir string, args ...string) {
	t.Helper()
	output, err := runCommand(t, dir, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 ||
		!strings.Contains(output, substring) {
		t.Errorf("%v: expected exit code 1 and output containing %q, actual error %v\n%s", args, substring, err, output)
	}
}

func waitForLog(t *testing.T, node *localcluster.Node, substring string) {
	t.Helper()
	waitUntil(t, node.Name+" logs "+substring,
		func() bool { return strings.Contains(node.ReadLogTail(1000), substring) })
}

// consumeFullQuota requests one principal's entire quota under the sample policy, so it returns true only once per
// cluster.
func consumeFullQuota(t *testing.T, gateway *client.Client) (allowed bool) {
	t.Helper()
	request := client.Request{TenantID: "demo", PrincipalID: "bob", CostUnits: 1500, RequestID: client.NewRequestID()}
	waitUntil(t, "there is a verdict", func() bool {
		verdict, err := gateway.Consume(t.Context(), request)
		if _, isUnavailable := errors.AsType[*client.UnavailableError](err); isUnavailable {
			return false
		}
		if _, denied := errors.AsType[*client.DeniedError](err); !denied {
			requireNoError(t, err)
		}
		allowed = verdict.Allowed
		return true
	})
	return allowed
}

// startExhaustedCluster starts a cluster and consumes the quota that consumeFullQuota requests.
func startExhaustedCluster(t *testing.T) *localcluster.Cluster {
	t.Helper()
	cluster := clustertest.Start(t, localcluster.Options{Policy: []byte(policy.Sample)})
	if !consumeFullQuota(t, cluster.Client()) {
		t.Fatal("the first request was denied")
	}
	return cluster
}

func requireQuotaExhausted(t *testing.T, cluster *localcluster.Cluster) {
	t.Helper()
	if consumeFullQuota(t, cluster.Client()) {
		t.Fatal("consumed quota was restored")
	}
}

func replaceInFile(t *testing.T, path, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(text), old, replacement)), 0o600))
}
