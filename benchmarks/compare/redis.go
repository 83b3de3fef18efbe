package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumgate/quorumgate/benchmarks/redisgate"
	"github.com/quorumgate/quorumgate/internal/loadgen"
)

const (
	// frontVariable makes this program the HTTP front. It holds Redis's address,
	// the window in milliseconds and the number of replicas to wait for.
	frontVariable = "QUORUMGATE_COMPARE_FRONT"
	frontToken    = "a-token-about-as-long-as-one-of-quorumgates"
)

// redisSystem is Redis behind its HTTP front.
type redisSystem struct {
	group      redisgate.Group
	client     *redis.Client
	window     time.Duration
	frontURL   string
	front      *exec.Cmd
	frontStdin io.Closer
}

func startRedis(ctx context.Context, s setup, dir string) (system, error) {
	var replicas, waitReplicas int
	var args []string
	if s.product == durableRedis {
		replicas, waitReplicas, args = 2, 1, redisgate.Durable
	}
	group, err := redisgate.StartGroup(ctx, dir, replicas, args...)
	if err != nil {
		return nil, err
	}
	r := &redisSystem{group: group, client: redisgate.NewClient(group[0].Address), window: s.window}
	if err := r.startFront(waitReplicas); err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func newGate(window time.Duration) *redisgate.Gate {
	return &redisgate.Gate{CapacityUnits: capacityUnits, RefillPerSecond: refillPerSecond, Window: window}
}

func (r *redisSystem) buildTarget(_ context.Context, t traffic) (loadgen.Target, error) {
	template, err := t.buildConsumeTemplate(frontToken)
	if err != nil {
		return nil, err
	}
	if !t.library {
		return &loadgen.HTTPTarget{URLs: []string{r.frontURL}, Template: template}, nil
	}
	gate := newGate(r.window)
	if gate.Redis = r.client; t.autopipeline {
		if gate.Redis, err = r.client.AutoPipeline(); err != nil {
			return nil, err
		}
	}
	return loadgen.FuncTarget(func(id loadgen.DecisionID) (bool, error) {
		verdicts, err := gate.Decide(context.Background(), template.BuildRequest(id))
		return err == nil && verdicts[0].Allowed, err
	}), nil
}

func (r *redisSystem) listPIDs() (pids []int) {
	for _, server := range r.group {
		pids = append(pids, server.Process.Pid)
	}
	return append(pids, r.front.Process.Pid)
}

func (r *redisSystem) fetchStateSummary(ctx context.Context) (stateSummary, error) {
	keys, err := r.client.DBSize(ctx).Result()
	return stateSummary{entries: int(keys)}, err
}

// dropExpired scans every request record, which makes Redis delete the expired ones. It would otherwise
// keep some for minutes, and they would inflate its memory figure.
func (r *redisSystem) dropExpired(ctx context.Context) error {
	if r.window > time.Minute { // No record has expired.
		return nil
	}
	records := r.client.ScanType(ctx, 0, "", 10_000, "string").Iterator()
	for range records.Vals(ctx) {
		continue // The scan itself triggers the deletion.
	}
	return records.Err()
}

func (r *redisSystem) stop() {
	if r.front != nil {
		r.frontStdin.Close()
		_ = r.front.Wait() // A front that failed has shown as errors in the run.
	}
	r.client.Close()
	r.group.Stop()
}

// startFront runs this program again as the front, and passes it a listener.
func (r *redisSystem) startFront(waitReplicas int) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program)
	cmd.Env = append(
		os.Environ(),
		fmt.Sprintf("%s=%s %d %d", frontVariable, r.group[0].Address, r.window.Milliseconds(), waitReplicas),
	)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, os.Stderr
	if r.frontStdin, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.front, r.frontURL = cmd, "http://"+listener.Addr().String()
	return nil
}

// serveFrontIfRequested does not return in a process that startFront started. That process exits when its
// standard input closes, so it never outlives its parent.
func serveFrontIfRequested() {
	settings := os.Getenv(frontVariable)
	if settings == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	fmt.Fprintln(os.Stderr, "the Redis front:", serveFront(settings))
	os.Exit(1)
}

func serveFront(settings string) error {
	var address string
	var windowMs int64
	var waitReplicas int
	if _, err := fmt.Sscan(settings, &address, &windowMs, &waitReplicas); err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	gate := newGate(time.Duration(windowMs) * time.Millisecond)
	gate.Redis, gate.WaitReplicas = redisgate.NewClient(address), waitReplicas
	return http.Serve(listener, gate.Handler(frontToken))
}
