package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/jepsen/netns"
)

const runMainEnvVar = "QUORUMGATE_JEPSEN_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(runMainEnvVar) != "" {
		main()
	}
	m.Run()
}

// runJepsen runs the command in a separate process, which --netns requires.
func runJepsen(t *testing.T, args ...string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), runMainEnvVar+"=1")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestRunWritesReportAndCheckableHistory(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	output, err := runJepsen(t, "--seed", "7", "--length", "1s", "--scenario", "standard",
		"--out", out, "--binary", clustertest.BuildBinary(t, "faults"))
	if err != nil || !strings.Contains(output, "go run ./jepsen --seed 7 --length 1s") ||
		!strings.Contains(output, "isolate-leader") {
		t.Fatalf("%v\n%s", err, output)
	}
	page, err := os.ReadFile(filepath.Join(out, "seed-7", reportFile))
	if !strings.Contains(string(page), "isolate-leader") {
		t.Errorf("the report does not show the fault: %v", err)
	}
	recheckOutput, err := runJepsen(t, "check", filepath.Join(out, "seed-7", historyFile))
	if err != nil || !strings.Contains(recheckOutput, "linearizable") || !strings.Contains(output, recheckOutput) {
		t.Errorf("checking again: %v\n%s\nat first:\n%s", err, recheckOutput, output)
	}
}

func TestSoakFailsOnViolationAndKeepsFiles(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	output, err := runJepsen(t, "soak", "--runs", "1", "--length", "1ms", "--faults", "kill-follower", "--sabotage",
		"no-deduplication", "--out", out, "--binary", clustertest.BuildBinary(t, "faults"))
	if err == nil || !strings.Contains(output, "0 of 1 runs passed") || !strings.Contains(output, "charged-once") {
		t.Fatalf("%v\n%s", err, output)
	}
	if _, err := os.Stat(filepath.Join(out, "seed-1", reportFile)); err != nil {
		t.Error(err)
	}
}

func TestGuaranteesHoldInNamespaces(t *testing.T) {
	t.Parallel()
	if os.Getenv(netns.TestsEnvVar) != "1" {
		t.Skipf("set %s=1 to run this, as root and with nftables", netns.TestsEnvVar)
	}
	output, err := runJepsen(t, "soak", "--netns", "--runs", "2", "--length", "3s", "--faults",
		"isolate-leader,one-way,bridge,flap,split,loss", "--out", t.TempDir(), "--binary",
		clustertest.BuildBinary(t, "faults"))
	if err != nil || !strings.Contains(output, "2 of 2 runs passed") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestInvalidArgumentsAreRejected(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	faultsBinary := clustertest.BuildBinary(t, "faults")
	foreignFile := filepath.Join(out, "seed-1", "notes.txt")
	if err := os.MkdirAll(filepath.Dir(foreignFile), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(foreignFile, []byte("{}"), 0o644); err != nil {
		t.Fatal(err)
	}
	for expected, args := range map[string][]string{
		`no fault "meteor"`:       {"--faults", "meteor"},
		`no fault "delay"`:        {"--faults", "delay", "--netns"},
		`--sabotage is "sand"`:    {"--sabotage", "sand"},
		"--length is 0s":          {"--length", "0s"},
		"--runs and --parallel":   {"soak", "--runs", "0"},
		"without -tags faults":    {"--binary", clustertest.BuildBinary(t)},
		"not from an earlier run": {"--seed", "1", "--scenario", "standard", "--binary", faultsBinary},
		`--scenario is "unknown"`: {"--scenario", "unknown", "--binary", faultsBinary},
		"is not a history":        {"check", foreignFile},
	} {
		output, err := runJepsen(t, append(args, "--out", out)...)
		if err == nil || !strings.Contains(output, expected) {
			t.Errorf("%v: actual %v and %q, expected %q", args, err, output, expected)
		}
	}
	if _, err := os.Stat(foreignFile); err != nil {
		t.Error(err)
	}
}
