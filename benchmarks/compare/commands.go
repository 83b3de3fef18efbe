package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// measureCommands times the CLI on a cluster that has made --size/10 decisions.
func (r *runner) measureCommands(ctx context.Context) error {
	decisions, entitlements := r.size/10, r.size/5
	s := setup{window: time.Minute}
	q, err := r.startCluster(ctx, s)
	if err != nil {
		return err
	}
	var log accessLog
	if err := r.fillState(ctx, newFillVariant(s, principals), decisions, log.add); err != nil {
		return err
	}
	table := []byte("tenant_id,principal_id,tier\n")
	for i := range entitlements {
		table = fmt.Appendf(table, "%s,p%d,free\n", tenant, i)
	}
	s.limits = fmt.Sprintf("{name: base, capacity: %d, refill: 1/s}", 10*persistentCostUnits)
	write := func(name string, text []byte) error { return os.WriteFile(filepath.Join(q.Dir(), name), text, 0o600) }
	if err := errors.Join(
		write("access.log", log.text),
		write("entitlements.csv", table),
		write("tighter.yaml", s.buildPolicy()),
	); err != nil {
		return err
	}

	run := func(title string, args ...string) {
		elapsed, err := r.timeCommand(ctx, q, args...)
		r.addTime(fmt.Sprintf("`%s %s`, %s", args[0], args[1], title), elapsed, err)
	}
	ofDecisions := formatNumber(decisions) + " decisions"
	run(ofDecisions, "evidence", "export", "--output", "export.jsonl")
	run(ofDecisions, "evidence", "verify", "export.jsonl")
	run(ofDecisions, "evidence", "reconcile", "access.log")
	run(ofDecisions, "policy", "simulate", "tighter.yaml")
	run(formatNumber(entitlements)+" entitlements", "entitle", "import", "entitlements.csv")
	run("after those", "backup", "save", "backup")
	elapsed, err := q.measureRestart(ctx)
	r.addTime("Restart of all nodes after kill -9, after those", elapsed, err)
	return nil
}

func (r *runner) addTime(title string, elapsed time.Duration, err error) {
	if err != nil {
		r.reportFailure(title, err)
		return
	}
	r.addRow(row{Title: title, Unit: "s", Figure: elapsed.Seconds()})
}

// timeCommand runs the quorumgate program in the cluster's directory, and returns its duration.
func (r *runner) timeCommand(ctx context.Context, q *quorumgate, args ...string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, r.binary, append(args, "--cluster", q.Dir())...)
	cmd.Dir = q.Dir()
	start := time.Now()
	output, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, bytes.TrimSpace(output[max(0, len(output)-500):]))
	}
	return time.Since(start), nil
}

// accessLog is the log that a gateway would have written for the requests that filled the cluster.
type accessLog struct {
	mu   sync.Mutex
	text []byte
}

func (a *accessLog) add(result *loadgen.CallResult) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := result.Received.UTC().Format(time.RFC3339Nano)
	for i := range batchSize {
		a.text = fmt.Appendf(
			a.text,
			`{"time":"%s","request_id":"%s","dispatched":true,"method":"POST","path":"%s","status":200}`+"\n",
			at,
			result.FirstDecision.AddOffset(i).RequestID(),
			gatePath,
		)
	}
}
