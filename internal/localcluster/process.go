package localcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
)

// watchdogScript reads a process group ID and kills that group when its standard input is closed, which happens
// when this process exits. Unlike Linux's parent-death signal, this also works on macOS and also kills the
// children of Options.CommandPrefix.
const watchdogScript = `read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// process is one run of a node.
type process struct {
	pid int
	// logOffset is where this run's output starts in the log.
	logOffset int64
	// exited is closed once the process has been reaped and err is set.
	exited chan struct{}
	err    error
	// exitExpected is set when the caller has requested the exit.
	exitExpected, paused atomic.Bool
}

func startProcess(argv, env []string, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	watchdog := newGroupLeaderCommand("/bin/sh", "-c", watchdogScript)
	watchdogStdin, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, fmt.Errorf("starting the node's watchdog: %w", err)
	}
	stopWatchdog := func() {
		// Kill the watchdog instead of closing its input, which would signal a group ID that may have been reused.
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}
	cmd := newGroupLeaderCommand(argv...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	if err := cmd.Start(); err != nil {
		stopWatchdog()
		return nil, err
	}
	p := &process{pid: cmd.Process.Pid, logOffset: info.Size(), exited: make(chan struct{})}
	_, err = fmt.Fprintln(watchdogStdin, p.pid)
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
		stopWatchdog()
	}()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("arming the node's watchdog: %w", err), p.sendSignal(syscall.SIGKILL))
	}
	return p, nil
}

// newGroupLeaderCommand returns a command that runs in its own process group, so that it does not receive the
// terminal's Ctrl-C and only its parent stops it.
func newGroupLeaderCommand(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func (p *process) isRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// sendSignal sends signal to the process group. It does nothing if the process has exited.
func (p *process) sendSignal(signal syscall.Signal) error {
	if !p.isRunning() {
		return nil
	}
	// For a group that has just exited, Linux returns ESRCH and macOS EPERM.
	if err := syscall.Kill(-p.pid, signal); !errors.Is(err, syscall.ESRCH) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	return nil
}

// newExitedProcess returns the placeholder process of a node that has not been started.
func newExitedProcess() *process {
	p := &process{exited: make(chan struct{})}
	p.exitExpected.Store(true)
	close(p.exited)
	return p
}
