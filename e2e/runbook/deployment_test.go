package runbook

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const capacityUnits = 1_000_000_000

// buildPolicy returns a policy that refills less than one unit during a test, so balances count charges.
func buildPolicy(version int) []byte {
	return fmt.Appendf(nil, `version: %d
idempotency_window: 10m
tiers:
  - {name: free, limits: [{name: base, capacity: %d, refill: 1/24h}]}
  - {name: pro, limits: [{name: base, capacity: %d, refill: 1/24h}]}
`, version, capacityUnits, 2*capacityUnits)
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var waitUntil = clustertest.WaitUntil

// deployment is a cluster directory, operated through the CLI.
type deployment struct {
	t   *testing.T
	dir string
	// Cluster is nil until prepareCluster is called.
	*localcluster.Cluster
}

func newDeployment(t *testing.T) *deployment {
	return &deployment{t: t, dir: filepath.Join(t.TempDir(), "cluster")}
}

func (s *deployment) prepareCluster(options localcluster.Options) {
	options.Dir = s.dir
	s.Cluster = clustertest.Prepare(s.t, options)
}

func (s *deployment) startCluster(options localcluster.Options) *deployment {
	s.t.Helper()
	s.prepareCluster(options)
	requireNoError(s.t, s.StartAll(clustertest.NewContext(s.t)))
	requireNoError(s.t, s.WaitReady(clustertest.NewContext(s.t)))
	return s
}

// reserveNodeFlags returns --node flags with ports that stay reserved until the test ends.
func reserveNodeFlags(t *testing.T, names ...string) (flags []string) {
	for _, name := range names {
		port, lock, err := localcluster.ReservePorts()
		requireNoError(t, err)
		t.Cleanup(func() { lock.Close() })
		flags = append(flags, "--node", fmt.Sprintf("%s=127.0.0.1:%d", name, port))
	}
	return flags
}

func (s *deployment) path(name ...string) string { return filepath.Join(s.dir, filepath.Join(name...)) }

func (s *deployment) tryCommand(args ...string) (stdout, combinedOutput string, err error) {
	var stderr strings.Builder
	// The first call builds the binary, which must not count toward the command's timeout.
	binary := clustertest.BuildBinary(s.t)
	cmd := exec.CommandContext(clustertest.NewContext(s.t), binary, append([]string{"--cluster", s.dir}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	return string(output), string(output) + stderr.String(), err
}

// runCommand runs a CLI command, and retries it while the cluster is unavailable.
func (s *deployment) runCommand(args ...string) (stdout string) {
	s.t.Helper()
	const exitUnavailable = 4
	waitUntil(s.t, fmt.Sprint(args, " succeeds"), func() bool {
		var combinedOutput string
		var err error
		stdout, combinedOutput, err = s.tryCommand(args...)
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != exitUnavailable) {
			s.t.Fatalf("%v: %v\n%s", args, err, combinedOutput)
		}
		return err == nil
	})
	return stdout
}

func (s *deployment) expectCommandError(expectedText string, args ...string) {
	s.t.Helper()
	if _, combinedOutput, err := s.tryCommand(args...); err == nil || !strings.Contains(combinedOutput, expectedText) {
		s.t.Errorf("%v: expected an error with %q, actual %v\n%s", args, expectedText, err, combinedOutput)
	}
}

func runJSON[T any](s *deployment, args ...string) (value T) {
	s.t.Helper()
	requireNoError(s.t, json.Unmarshal([]byte(s.runCommand(append(args, "--json")...)), &value))
	return value
}

func (s *deployment) fetchStatus() api.Status { return runJSON[api.Status](s, "status") }

// newClient returns a client with the current endpoints, token and CA of the cluster directory.
func (s *deployment) newClient(tokenName string) *client.Client {
	s.t.Helper()
	directory, err := provision.OpenClusterDirectory(s.dir)
	requireNoError(s.t, err)
	settings := client.Config{Endpoints: directory.URLs(), Timeout: 30 * time.Second}
	settings.Token, err = directory.ReadToken(tokenName)
	requireNoError(s.t, err)
	settings.RootCAs, err = directory.ReadCAPool()
	requireNoError(s.t, err)
	gateway, err := client.New(settings)
	requireNoError(s.t, err)
	s.t.Cleanup(gateway.Close)
	return gateway
}

func (s *deployment) waitForLog(node *localcluster.Node, expectedText string) {
	s.t.Helper()
	waitUntil(
		s.t,
		node.Name+" logs "+expectedText,
		func() bool { return strings.Contains(node.ReadLogTail(1000), expectedText) },
	)
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return data
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	requireNoError(t, os.WriteFile(to, readFile(t, from), 0o600))
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	requireNoError(t, os.WriteFile(path, data, 0o600))
	return path
}
