package localcluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// prepareScriptedCluster prepares a cluster whose nodes run a shell script instead.
func prepareScriptedCluster(t *testing.T, dir, script string) *Cluster {
	t.Helper()
	cluster, err := Prepare(Options{
		Binary: "quorumgate", Dir: dir,
		CommandPrefix: func(string) []string { return []string{"/bin/sh", "-c", script} },
		Env:           func(node string) []string { return []string{"NODE=" + node} },
	})
	requireNoError(t, err)
	t.Cleanup(cluster.Kill)
	return cluster
}

func TestUnexpectedExitFailsWaitWithLogTail(t *testing.T) {
	t.Setenv("QUORUMGATE_DATA_DIR", "shared")
	cluster := prepareScriptedCluster(t, t.TempDir(), `echo "$NODE [$QUORUMGATE_DATA_DIR] $1"; exit 7`)
	requireNoError(t, cluster.Node("n2").Start())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := cluster.WaitForLeader(ctx)
	if err == nil || !strings.Contains(err.Error(), "exit status 7") || !strings.HasSuffix(err.Error(), "n2 [] serve") {
		t.Fatal(err)
	}
}

func TestKillStopsPausedNodeAndStopPreventsRestart(t *testing.T) {
	cluster := prepareScriptedCluster(t, t.TempDir(), "sleep 600")
	node := cluster.Node("n1")
	requireNoError(t, node.Start())
	if node.Start() == nil || node.ChangeAddress("") == nil {
		t.Error("a running node was started again or moved")
	}
	requireNoError(t, errors.Join(node.Pause(), node.Kill(), node.Kill(), cluster.Stop()))
	if node.Running() || node.Start() == nil {
		t.Error("the node is running or can be started after Stop")
	}
}

func TestChildProcessesExitWhenLauncherIsKilled(t *testing.T) {
	if dir := os.Getenv("LAUNCH_IN"); dir != "" {
		requireNoError(t, prepareScriptedCluster(t, dir, `sleep 600 > "$LAUNCH_IN/pipe" & wait`).Node("n1").Start())
		fmt.Println("started")
		time.Sleep(10 * time.Minute)
	}
	dir := t.TempDir()
	requireNoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	launcher := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	launcher.Env = append(os.Environ(), "LAUNCH_IN="+dir)
	// The launcher prints a line once it has armed the watchdog.
	started, err := launcher.StdoutPipe()
	requireNoError(t, err)
	requireNoError(t, launcher.Start())
	pipe, err := os.Open(filepath.Join(dir, "pipe"))
	requireNoError(t, err)
	defer pipe.Close()
	_, err = bufio.NewReader(started).ReadString('\n')
	requireNoError(t, err)
	requireNoError(t, launcher.Process.Kill())
	_ = launcher.Wait()
	// The pipe ends when its last writer, the grandchild, has died.
	timeout := time.AfterFunc(time.Minute, func() { pipe.Close() })
	defer timeout.Stop()
	_, err = io.ReadAll(pipe)
	requireNoError(t, err)
}

func TestReservePortsNeverReturnsReservedBlock(t *testing.T) {
	// Without the lock, 200 random choices would almost certainly repeat a block.
	reserved := map[int]bool{}
	for range 200 {
		port, lock, err := ReservePorts()
		requireNoError(t, err)
		defer lock.Close()
		if reserved[port] {
			t.Fatalf("port %d was reserved twice", port)
		}
		reserved[port] = true
	}
}
