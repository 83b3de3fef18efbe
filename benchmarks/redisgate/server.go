package redisgate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Program is the Redis server that is looked for on the PATH.
const Program = "redis-server"

const startTimeout = 20 * time.Second

// Server is a Redis process on loopback.
type Server struct {
	// Address is HOST:PORT, and Port its port.
	Address, Port string
	Process       *os.Process
	exited        chan struct{}
}

// StartServer runs Redis on a free port with its files in dir, and waits until it accepts connections. It
// persists nothing unless args enable that. The configuration file is empty and writable, as Sentinel
// requires.
func StartServer(ctx context.Context, dir string, args ...string) (*Server, error) {
	configPath, logPath := filepath.Join(dir, "redis.conf"), filepath.Join(dir, "redis.log")
	port, err := findFreePort()
	if err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(configPath, nil, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(Program, append([]string{
		configPath, "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--logfile", logPath,
		"--save", "", "--repl-diskless-sync-delay", "0",
	}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting Redis (on Debian, the package is redis-server): %w", err)
	}
	s := &Server{
		Address: net.JoinHostPort("127.0.0.1", port),
		Port:    port,
		Process: cmd.Process,
		exited:  make(chan struct{}),
	}
	go func() {
		_ = cmd.Wait() // It ends by being killed.
		close(s.exited)
	}()
	err = s.waitUntil(ctx, func(context.Context) error {
		conn, err := net.Dial("tcp", s.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		s.Stop()
		log, _ := os.ReadFile(logPath)
		return nil, fmt.Errorf("starting Redis: %w\n%s%s", err, stderr.Bytes(), log)
	}
	return s, nil
}

func findFreePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func (s *Server) waitUntil(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop kills the server and waits for it to end. It may be called again.
func (s *Server) Stop() {
	_ = s.Process.Kill() // It may have ended already.
	<-s.exited
}

// Group is a primary, followed by its replicas.
type Group []*Server

// Durable holds the arguments of a server that syncs every write before it responds.
var Durable = []string{"--appendonly", "yes", "--appendfsync", "always"}

// StartGroup runs a primary and replicas, all with args, and waits until every
// replica acknowledges writes.
func StartGroup(ctx context.Context, dir string, replicas int, args ...string) (Group, error) {
	var group Group
	for i := range 1 + replicas {
		role := []string{}
		if i > 0 {
			role = []string{"--replicaof", "127.0.0.1", group[0].Port}
		}
		server, err := StartServer(ctx, filepath.Join(dir, fmt.Sprint("redis", i)), append(role, args...)...)
		if err != nil {
			group.Stop()
			return nil, err
		}
		group = append(group, server)
	}
	primary := NewClient(group[0].Address)
	defer primary.Close()
	if err := group[0].waitUntil(
		ctx,
		func(ctx context.Context) error { return checkReplication(ctx, primary, replicas) },
	); err != nil {
		group.Stop()
		return nil, fmt.Errorf("waiting for Redis's replicas: %w", err)
	}
	return group, nil
}

func checkReplication(ctx context.Context, primary *redis.Client, replicas int) error {
	pipeline := primary.Pipeline()
	// Deleted, since a key that has only expired still counts in DBSIZE.
	pipeline.Set(ctx, "started", 1, 0)
	pipeline.Del(ctx, "started")
	wait := pipeline.Do(ctx, "wait", replicas, 100)
	if _, err := pipeline.Exec(ctx); err != nil {
		return err
	}
	if acknowledged, _ := wait.Int(); acknowledged < replicas {
		return errNotReplicated
	}
	return nil
}

// Stop kills every server.
func (g Group) Stop() {
	for _, server := range g {
		server.Stop()
	}
}
