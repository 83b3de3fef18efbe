package cli_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/provision"
)

// devProcess is a running `quorumgate dev`.
type devProcess struct {
	*exec.Cmd
	t          *testing.T
	outputPath string
}

func startDev(t *testing.T, dir string, args ...string) *devProcess {
	t.Helper()
	output, err := os.CreateTemp(t.TempDir(), "")
	requireNoError(t, err)
	defer output.Close()
	dev := &devProcess{
		exec.Command(clustertest.BuildBinary(t), append([]string{"dev", "--cluster", filepath.Base(dir)}, args...)...),
		t,
		output.Name(),
	}
	dev.Dir, dev.Stdout, dev.Stderr = filepath.Dir(dir), output, output
	requireNoError(t, dev.Start())
	t.Cleanup(func() {
		if dev.ProcessState == nil {
			_ = dev.Process.Signal(os.Interrupt)
			_ = dev.Wait()
		}
		if t.Failed() {
			t.Log(dev.readOutput())
		}
	})
	dev.waitForOutput(`Ctrl-C (stops)`)
	return dev
}

func (d *devProcess) readOutput() string {
	text, err := os.ReadFile(d.outputPath)
	requireNoError(d.t, err)
	return string(text)
}

// waitForOutput waits until the output matches pattern, and returns the first capture group.
func (d *devProcess) waitForOutput(pattern string) string {
	d.t.Helper()
	var match []string
	waitUntil(d.t, "dev prints "+pattern, func() bool {
		output := d.readOutput()
		if strings.Contains(output, "\nquorumgate: ") {
			d.t.Fatal("dev failed")
		}
		match = regexp.MustCompile(pattern).FindStringSubmatch(output)
		return match != nil
	})
	return match[1]
}

func connectToDevCluster(t *testing.T, dir string) (*client.Client, []string) {
	t.Helper()
	directory, err := provision.OpenClusterDirectory(dir)
	requireNoError(t, err)
	token, err := directory.ReadGatewayToken()
	requireNoError(t, err)
	gateway, err := client.New(client.Config{Endpoints: directory.URLs(), Token: token})
	requireNoError(t, err)
	t.Cleanup(gateway.Close)
	return gateway, directory.URLs()
}

func isAnyListening(urls []string) bool {
	for _, url := range urls {
		if conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://")); err == nil {
			conn.Close()
			return true
		}
	}
	return false
}

// newShellRunner returns a function that runs the curl command line until it receives a verdict, and returns the
// HTTP status. Each attempt uses the next installed shell and runs in the root directory. newShellRunner returns
// nil if curl is not installed.
func newShellRunner(t *testing.T, line string) func() string {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Log("curl is not installed, so the printed line is not run")
		return nil
	}
	var shells []string
	for _, shell := range []string{"sh", "bash", "zsh", "dash"} {
		if _, err := exec.LookPath(shell); err == nil {
			shells = append(shells, shell)
		}
	}
	shellIndex := 0
	return func() (status string) {
		waitUntil(t, "curl gets a verdict", func() bool {
			shellIndex++
			cmd := exec.Command(shells[shellIndex%len(shells)], "-c", line)
			cmd.Dir = "/"
			output, err := cmd.CombinedOutput()
			if err != nil || strings.Contains(string(output), `"replayed":true`) {
				t.Fatalf("%s: %v\n%s", cmd.Path, err, output)
			}
			status = strings.Fields(string(output))[1]
			return status != "503"
		})
		return status
	}
}

func TestDevPreservesQuotaAcrossLeaderKillAndRestart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), `it's $my "cluster"`)
	// The test keeps the ports reserved, so that they are still free for the second run.
	args := []string{"init"}
	for i := range 3 {
		args = append(args, "--node", fmt.Sprintf("n%d=127.0.0.1:%d", i+1, reservePorts(t)))
	}
	requireSuccess(t, dir, args...)
	dev := startDev(t, dir)
	gateway, urls := connectToDevCluster(t, dir)
	if !consumeFullQuota(t, gateway) {
		t.Fatal("the first request was denied")
	}
	curl := newShellRunner(t, dev.waitForOutput(`(curl .*)\n`))
	if curl != nil {
		if first, _, _, fourth := curl(), curl(), curl(), curl(); first != "200" || fourth != "429" {
			t.Fatalf("the first and fourth statuses are %s and %s, expected 200 and 429", first, fourth)
		}
	}
	assertCommandFails(t, "already being run", dir, "dev")
	directory, err := provision.OpenClusterDirectory(dir)
	requireNoError(t, err)
	if token, _ := directory.ReadAdminToken(); dev.waitForOutput(`http://\S+/ui/#token=(\S+)\n`) != token {
		t.Error("the console's link does not contain the admin token")
	}

	leader, err := strconv.Atoi(dev.waitForOutput(`kill -9 (\d+)\n`))
	requireNoError(t, err)
	requireNoError(t, syscall.Kill(leader, syscall.SIGKILL))
	if consumeFullQuota(t, gateway) || (curl != nil && curl() != "429") {
		t.Fatal("consumed quota was restored after the leader was killed")
	}
	name := dev.waitForOutput(fmt.Sprintf(`(n\d) \(pid %d\) was killed`, leader))
	dev.waitForOutput(`(now leads)`)
	dev.waitForOutput(name + ` is (back)`)
	waitUntil(t, "all nodes are ready",
		func() bool { return strings.Contains(requireSuccess(t, dir, "status"), "Healthy") })
	requireNoError(t, dev.Process.Signal(os.Interrupt))
	requireNoError(t, dev.Wait())
	if isAnyListening(urls) {
		t.Fatal("a node outlived Ctrl-C")
	}

	path := filepath.Join(t.TempDir(), "policy.yaml")
	requireNoError(t, os.WriteFile(path, []byte(policy.Sample+"# edited\n"), 0o600))
	assertCommandFails(t, "raise the file's version", dir, "dev", "--policy", path)
	assertCommandFails(t, "its ports are fixed", dir, "dev", "--port", "9")
	replaceInFile(t, path, "version: 1", "version: 2")
	startDev(t, dir, "--policy", path).waitForOutput(`policy version (2)`)
	if consumeFullQuota(t, gateway) {
		t.Fatal("consumed quota was restored in the second run")
	}
}

func TestDevNodesExitWhenDevIsKilled(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new")
	dev := startDev(t, dir, "--port", "0")
	gateway, _ := connectToDevCluster(t, dir)
	if !consumeFullQuota(t, gateway) {
		t.Fatal("the first request was denied")
	}
	requireNoError(t, dev.Process.Kill())
	_ = dev.Wait()
	// Another test may reuse a node's ports, so this checks that the lock on its data directory has been released.
	for _, name := range []string{"n1", "n2", "n3"} {
		waitUntil(t, name+" has exited", func() bool {
			output, _ := runCommand(t, dir, "serve", "--config", filepath.Join(dir, name, "config.yaml"),
				"--cluster-id", "other")
			return strings.Contains(output, "wrong certificate")
		})
	}
}

func TestDevRejectsInvalidInputBeforeWritingFiles(t *testing.T) {
	t.Parallel()
	dir, port := filepath.Join(t.TempDir(), "new"), strconv.Itoa(reservePorts(t))
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	requireNoError(t, err)
	defer listener.Close()
	assertCommandFails(t, "port in use: another process listens on 127.0.0.1:"+port, dir, "dev", "--port", port)
	assertCommandFails(t, "missing.yaml", dir, "dev", "--port", "0", "--policy", "missing.yaml")
	if _, err := os.Stat(dir); err == nil {
		t.Fatal("a cluster was written")
	}
	requireNoError(
		t,
		provision.InitClusterDirectory(
			provision.InitOptions{Dir: dir, Nodes: []provision.NodeSpec{{Name: "n1", Address: "127.0.0.1:" + port}}},
		),
	)
	replaceInFile(t, filepath.Join(dir, "cluster.yaml"), "http:", "https:")
	assertCommandFails(t, "a cluster for other hosts", dir, "dev")
}
