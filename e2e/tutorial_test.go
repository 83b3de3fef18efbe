package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const tutorialPath = "../docs/getting-started.md"

// tutorialStep is one command of a console block and the output shown below it.
type tutorialStep struct {
	command        string
	expectedOutput []string
}

// TestTutorial runs every console block of the tutorial in order. It changes
// only the ports, which must be free, and the placeholder LEADER_PID.
func TestTutorial(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	steps := parseTutorial(t)
	if len(steps) == 0 || steps[0].command != "quorumgate dev" {
		t.Fatalf("expected the first command of %s to be quorumgate dev, actual steps: %q", tutorialPath, steps)
	}
	shell := newTutorialShell(t)
	devOutput := shell.startDevCluster(t)
	placeholders := strings.NewReplacer(
		"http://127.0.0.1:7410", findSubmatch(t, `n1 +(http\S+)`, devOutput),
		"http://127.0.0.1:7413", findSubmatch(t, `n2 +(http\S+)`, devOutput),
		"http://127.0.0.1:7416", findSubmatch(t, `n3 +(http\S+)`, devOutput),
		"LEADER_PID", findSubmatch(t, `kill -9 (\d+)`, devOutput),
	)
	steps[0].checkOutput(t, placeholders, devOutput)

	for _, step := range steps[1:] {
		if strings.HasPrefix(step.command, "quorumgate evidence") {
			// These commands query every node, and the test gets here before dev restarts the killed one.
			shell.waitUntilAllNodesReady(t)
		}
		command := shell.newCommand(clustertest.NewContext(t), placeholders.Replace(step.command))
		output, err := command.CombinedOutput()
		step.checkOutput(t, placeholders, string(output))
		expectedExitCode := 0
		if strings.HasPrefix(string(output), "FAIL") {
			expectedExitCode = 3
		}
		if command.ProcessState.ExitCode() != expectedExitCode {
			t.Fatalf("%s: expected exit code %d, actual result: %v\n%s", step.command, expectedExitCode, err, output)
		}
	}
}

func parseTutorial(t *testing.T) []tutorialStep {
	t.Helper()
	page, err := os.ReadFile(tutorialPath)
	if err != nil {
		t.Fatal(err)
	}
	var steps []tutorialStep
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		if !strings.HasPrefix(block[1], "$ ") {
			t.Fatalf("console block does not start with a command:\n%s", block[1])
		}
		for line := range strings.SplitSeq(strings.ReplaceAll(block[1], "\\\n", ""), "\n") {
			if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				steps = append(steps, tutorialStep{command: command})
				continue
			}
			step := &steps[len(steps)-1]
			step.expectedOutput = append(step.expectedOutput, line)
		}
	}
	return steps
}

// checkOutput compares actualOutput with the page. There, "..." matches any text
// within a line, or any number of lines if it is alone on its line. A run of
// spaces matches any run of spaces, because column widths depend on the ports.
func (s tutorialStep) checkOutput(t *testing.T, placeholders *strings.Replacer, actualOutput string) {
	t.Helper()
	var pattern strings.Builder
	for _, line := range s.expectedOutput {
		if line == "..." {
			pattern.WriteString(`(?:.*\n)*`)
			continue
		}
		quoted := regexp.QuoteMeta(placeholders.Replace(line))
		quoted = regexp.MustCompile(` +`).ReplaceAllString(quoted, ` +`)
		pattern.WriteString(strings.ReplaceAll(quoted, `\.\.\.`, `.*`) + `\r?\n`)
	}
	if actualOutput != "" && !strings.HasSuffix(actualOutput, "\n") {
		actualOutput += "\n"
	}
	if !regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(actualOutput) {
		t.Fatalf("%s\nexpected:\n%s\nactual:\n%s", s.command, strings.Join(s.expectedOutput, "\n"), actualOutput)
	}
}

// tutorialShell runs commands in an empty directory, with the binary under test on PATH.
type tutorialShell struct {
	workingDirectory string
	environment      []string
}

func newTutorialShell(t *testing.T) tutorialShell {
	t.Helper()
	binaryDirectory := t.TempDir()
	if err := os.Symlink(clustertest.BuildBinary(t), filepath.Join(binaryDirectory, "quorumgate")); err != nil {
		t.Fatal(err)
	}
	// The rest of the environment is omitted, so that no proxy or QUORUMGATE_ variable applies.
	path := binaryDirectory + string(os.PathListSeparator) + os.Getenv("PATH")
	return tutorialShell{workingDirectory: t.TempDir(), environment: []string{"PATH=" + path}}
}

func (s tutorialShell) newCommand(ctx context.Context, script string) *exec.Cmd {
	command := exec.CommandContext(ctx, "sh", "-c", script)
	command.Dir, command.Env = s.workingDirectory, s.environment
	return command
}

// startDevCluster runs quorumgate dev on free ports until the test ends, and returns its startup output.
func (s tutorialShell) startDevCluster(t *testing.T) string {
	t.Helper()
	outputFile, err := os.Create(filepath.Join(t.TempDir(), "dev.out"))
	if err != nil {
		t.Fatal(err)
	}
	defer outputFile.Close()
	command := s.newCommand(t.Context(), "exec quorumgate dev --port 0")
	command.Stdout, command.Stderr = outputFile, outputFile
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = clustertest.WaitTimeout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	var output []byte
	t.Cleanup(func() {
		_ = command.Wait() // Wait reports the cancellation of t.Context.
		if t.Failed() {
			t.Logf("output of quorumgate dev:\n%s", output)
		}
	})
	clustertest.WaitUntil(t, "quorumgate dev is ready", func() bool {
		output, err = os.ReadFile(outputFile.Name())
		return err == nil && strings.Contains(string(output), "Ctrl-C")
	})
	return string(output)
}

func (s tutorialShell) waitUntilAllNodesReady(t *testing.T) {
	t.Helper()
	readyNode := regexp.MustCompile(`(leader|follower) +yes`)
	clustertest.WaitUntil(t, "all three nodes are ready", func() bool {
		output, err := s.newCommand(t.Context(), "quorumgate status").Output()
		return err == nil && len(readyNode.FindAll(output, -1)) == 3
	})
}

func findSubmatch(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no match for %q in:\n%s", pattern, text)
	}
	return match[1]
}
