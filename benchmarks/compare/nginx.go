package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/ops/gateways"
)

// nginxFormat is one process, which is also the backend. It takes the backend's
// address and the gateway's configuration.
const nginxFormat = `daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 1000; }
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen %s; return 200; }
%s
}
`

// nginx runs the configuration of ops/gateways, with only addresses, paths and the token replaced.
type nginx struct {
	address string
	process *os.Process
	exited  chan struct{}
}

func startNginx(ctx context.Context, q *quorumgate) (*nginx, error) {
	port, lock, err := localcluster.ReservePorts()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	n := &nginx{address: fmt.Sprint("127.0.0.1:", port), exited: make(chan struct{})}
	path, errorLog := filepath.Join(q.Dir(), "nginx.conf"), filepath.Join(q.Dir(), "nginx.log")
	if err := n.configure(q, path, fmt.Sprint("127.0.0.1:", port+1)); err != nil {
		return nil, err
	}
	cmd := exec.Command("nginx", "-e", errorLog, "-p", q.Dir(), "-c", path)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	n.process = cmd.Process
	go func() {
		_ = cmd.Wait() // It ends by being killed, or its log says why.
		close(n.exited)
	}()
	for {
		if conn, err := net.Dial("tcp", n.address); err == nil {
			conn.Close()
			return n, nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-n.exited:
			log, _ := os.ReadFile(errorLog)
			return nil, fmt.Errorf("nginx exited: %s", log)
		case <-ctx.Done():
			n.stop()
			return nil, ctx.Err()
		}
	}
}

func (n *nginx) configure(q *quorumgate, path, backend string) error {
	example, err := gateways.Files.ReadFile("nginx/quorumgate.conf")
	if err != nil {
		return err
	}
	pairs := []string{
		"GATEWAY_TOKEN", q.token, "127.0.0.1:8080", n.address, "127.0.0.1:8000", backend,
		"/etc/quorumgate/", q.Dir() + "/", "/var/log/nginx/", q.Dir() + "/",
	}
	for i, node := range q.Nodes() {
		pairs = append(pairs, fmt.Sprintf("192.0.2.%d:7410", i+1), strings.TrimPrefix(node.URL, "https://"))
	}
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(string(example), pairs[i]) {
			return errors.New("nginx's configuration no longer has " + pairs[i] + " to replace")
		}
	}
	return os.WriteFile(
		path,
		fmt.Appendf(nil, nginxFormat, backend, strings.NewReplacer(pairs...).Replace(string(example))),
		0o600,
	)
}

func (n *nginx) stop() {
	_ = n.process.Kill() // It may have ended already.
	<-n.exited
}
