package localcluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/quorumgate/quorumgate/internal/config"
)

// terminateTimeout is how long Terminate waits after SIGTERM before it sends SIGKILL.
const terminateTimeout = 15 * time.Second

// Node is one node of a Cluster. Its methods are safe for concurrent use, except
// that ChangeAddress changes the addresses.
type Node struct {
	Name, URL                  string
	PeerAddress, GossipAddress string
	ConfigPath, DataDir        string
	// LogPath collects the output of all the node's runs.
	LogPath string

	cluster *Cluster

	mu sync.Mutex
	// addressFlags override the addresses in the node's file.
	addressFlags []string
	// binary overrides Options.Binary if it is not empty.
	binary      string
	lastProcess *process
}

func (n *Node) currentProcess() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lastProcess
}

// SetBinary selects the program that later calls of Start run, in place of Options.Binary.
func (n *Node) SetBinary(path string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.binary = path
}

// Start starts the node's process without waiting for it to be ready. flags are additional `serve` flags for this
// run only.
func (n *Node) Start(flags ...string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cluster.stopped.Load() {
		return errors.New("the cluster has been stopped")
	}
	if n.lastProcess.isRunning() {
		return fmt.Errorf("%s is already running", n.Name)
	}
	options := n.cluster.options
	binary := cmp.Or(n.binary, options.Binary)
	argv := slices.Concat([]string{binary, "serve", "--config", n.ConfigPath}, options.ServeFlags, n.addressFlags,
		flags)
	if options.CommandPrefix != nil {
		argv = slices.Concat(options.CommandPrefix(n.Name), argv)
	}
	// Remove settings from the inherited environment, where they would override the file of every node.
	variables := config.ListEnvironmentVariables()
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(variables, name)
	})
	if options.Env != nil {
		env = append(env, options.Env(n.Name)...)
	}
	p, err := startProcess(argv, env, n.LogPath)
	if err != nil {
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	n.lastProcess = p
	return nil
}

// PID is the process id of the latest run, or 0 before the first.
func (n *Node) PID() int { return n.currentProcess().pid }

// Running reports whether the node's process exists, paused or not.
func (n *Node) Running() bool { return n.currentProcess().isRunning() }

// Exited is closed when the latest run has ended, or when there has been none.
func (n *Node) Exited() <-chan struct{} { return n.currentProcess().exited }

// Wait waits for the latest run to end, and returns nil if it ended cleanly.
func (n *Node) Wait() error {
	p := n.currentProcess()
	<-p.exited
	return p.err
}

// Kill sends SIGKILL to the node, if it is running, and waits until it has exited.
func (n *Node) Kill() error {
	p := n.currentProcess()
	p.exitExpected.Store(true)
	if err := p.sendSignal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.exited
	return nil
}

// Terminate sends SIGTERM to the node, if it is running, and waits until it has exited. It returns an error if the
// exit status is not 0, or if the node has to be killed after terminateTimeout.
func (n *Node) Terminate() error {
	p := n.currentProcess()
	p.exitExpected.Store(true)
	if !p.isRunning() {
		return nil
	}
	if err := errors.Join(p.sendSignal(syscall.SIGTERM), p.sendSignal(syscall.SIGCONT)); err != nil {
		return err
	}
	select {
	case <-p.exited:
		if p.err != nil {
			return n.ExitReport()
		}
		return nil
	case <-time.After(terminateTimeout):
		return errors.Join(fmt.Errorf("%s was killed %v after SIGTERM", n.Name, terminateTimeout), n.Kill())
	}
}

// Pause suspends the node with SIGSTOP.
func (n *Node) Pause() error {
	p := n.currentProcess()
	p.paused.Store(true)
	return p.sendSignal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (n *Node) Resume() error {
	p := n.currentProcess()
	p.paused.Store(false)
	return p.sendSignal(syscall.SIGCONT)
}

// Wipe kills the node and deletes its data directory, to simulate the loss of its disk.
func (n *Node) Wipe() error {
	if err := n.Kill(); err != nil {
		return err
	}
	return os.RemoveAll(n.DataDir)
}

// ExitReport waits for the latest run to exit, and returns an error with its exit status and last log lines.
func (n *Node) ExitReport() error {
	p := n.currentProcess()
	<-p.exited
	status := "exit status 0"
	if p.err != nil {
		status = p.err.Error()
	}
	return fmt.Errorf("%s stopped (%s); %s ends:\n%s", n.Name, status, n.LogPath, n.readLogTail(p.logOffset, 5))
}

// ReadLogTail returns the last lineCount lines of the node's log.
func (n *Node) ReadLogTail(lineCount int) string { return n.readLogTail(0, lineCount) }

func (n *Node) readLogTail(offset int64, lineCount int) string {
	const maxBytes = 256 << 10
	file, err := os.Open(n.LogPath)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err.Error()
	}
	text, err := io.ReadAll(io.NewSectionReader(file, max(offset, size-maxBytes), maxBytes))
	if err != nil {
		return err.Error()
	}
	logLines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(logLines[max(0, len(logLines)-lineCount):], "\n")
}
