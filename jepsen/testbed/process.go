package testbed

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

// crashLogLineCount is the number of trailing log lines that are searched for a stack dump.
const crashLogLineCount = 2000

// Kill sends SIGKILL to the nodes, all at once.
func (t *Testbed) Kill(names ...string) error {
	t.RecordUnexpectedExits()
	failures := make([]error, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		t.shouldRun[name] = false
		group.Go(func() { failures[i] = t.Cluster.Node(name).Kill() })
	}
	group.Wait()
	return errors.Join(failures...)
}

// Terminate sends SIGTERM, and records an incident unless the node exits cleanly.
func (t *Testbed) Terminate(name string) {
	t.RecordUnexpectedExits()
	t.shouldRun[name] = false
	if err := t.Cluster.Node(name).Terminate(); err != nil {
		t.Recorder.RecordIncident("after SIGTERM, %v", err)
	}
}

// Wipe kills a node and deletes its data. It also installs the current build, because the cluster level may rise
// while the node is not a member.
func (t *Testbed) Wipe(name string) error {
	t.InstallCurrentBuild(name)
	return errors.Join(t.Kill(name), t.Cluster.Node(name).Wipe())
}

// RestartAll starts every member that is down, and resumes those that are paused.
func (t *Testbed) RestartAll() error {
	t.RecordUnexpectedExits()
	for _, name := range t.Members() {
		if err := t.Restart(name); err != nil {
			return err
		}
	}
	return nil
}

// Restart starts a node if it is down, and resumes it otherwise.
func (t *Testbed) Restart(name string) error {
	node := t.Cluster.Node(name)
	if node.Running() {
		return node.Resume()
	}
	t.shouldRun[name] = true
	return node.Start()
}

// RecordUnexpectedExits records an incident for each node that should be running and is not.
func (t *Testbed) RecordUnexpectedExits() {
	for name, shouldRun := range t.shouldRun {
		if node := t.Cluster.Node(name); shouldRun && !node.Running() {
			t.shouldRun[name] = false
			t.Recorder.RecordIncident("unexpected exit: %v", node.ExitReport())
		}
	}
}

// AllowExit lets a running node exit without causing an incident, until it is next started.
func (t *Testbed) AllowExit(name string) { t.shouldRun[name] = false }

// StopFailedNode kills a node for which AllowExit was called. If the node has already exited, it returns the last log
// line, and records an incident if the node exited with status 0 or a stack dump.
func (t *Testbed) StopFailedNode(name string) (lastLogLine string, err error) {
	node := t.Cluster.Node(name)
	if !node.Running() {
		lastLogLine = node.ReadLogTail(1)
		if node.Wait() == nil || strings.Contains(node.ReadLogTail(crashLogLineCount), "\ngoroutine ") {
			t.Recorder.RecordIncident("expected an exit with an error message, but %v", node.ExitReport())
		}
	}
	if err := t.Kill(name); err != nil {
		return "", fmt.Errorf("killing %s: %w", name, err)
	}
	return lastLogLine, nil
}
