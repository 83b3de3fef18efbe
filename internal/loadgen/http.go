package loadgen

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	defaultTimeout = 5 * time.Second
	maxBodyBytes   = 16 << 20
)

// RequestTemplate renders one kind of HTTP request. All workers share one.
type RequestTemplate interface {
	// DecisionCount is the number of decisions in one request.
	DecisionCount() int
	// AppendRequest appends a complete HTTP/1.1 request for the decisions that start at first.
	AppendRequest(dst []byte, host string, first DecisionID) []byte
	// CountVerdicts counts the verdicts in a response.
	CountVerdicts(status int, body []byte) (pass, fail int)
}

// HTTPTarget is a target with one persistent connection for each worker.
type HTTPTarget struct {
	// URLs are the servers, over which the workers are spread evenly. A worker
	// whose connection fails moves to the next.
	URLs     []string
	RootCAs  *x509.CertPool
	Template RequestTemplate
	// Timeout is the minimum wait for a response, 5 s by default. The actual wait is up to 10% longer.
	Timeout time.Duration
}

// DecisionCount implements [Target].
func (h *HTTPTarget) DecisionCount() int { return h.Template.DecisionCount() }

// Connect implements [Target]. It fails if no server accepts a connection.
func (h *HTTPTarget) Connect(ctx context.Context, worker int) (Caller, error) {
	c := &connection{
		// A call that has started completes even if the run ends.
		ctx:     context.WithoutCancel(ctx),
		target:  h,
		timeout: cmp.Or(h.Timeout, defaultTimeout),
	}
	for _, text := range h.URLs {
		server, err := url.Parse(text)
		if err != nil || (server.Scheme != "http" && server.Scheme != "https") || server.Hostname() == "" {
			return nil, fmt.Errorf("%q is not of the form https://HOST:PORT", text)
		}
		c.servers = append(c.servers, server)
	}
	err := errors.New("there is no server to send load to")
	for i := range c.servers {
		c.serverIndex = (worker + i) % len(c.servers)
		if err = c.dial(ctx); err == nil {
			return c, nil
		}
	}
	return nil, err
}

type connection struct {
	ctx         context.Context
	target      *HTTPTarget
	timeout     time.Duration
	servers     []*url.URL
	serverIndex int

	conn     net.Conn
	deadline time.Time
	request  []byte
	reader   *bufio.Reader
	// response is parsed by fasthttp, because net/http allocates a header map for each.
	response fasthttp.Response
}

func (c *connection) dial(ctx context.Context) (err error) {
	server := c.servers[c.serverIndex]
	address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), server.Scheme))
	dialer := &net.Dialer{Timeout: c.timeout}
	if server.Scheme == "https" {
		secure := tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: c.target.RootCAs}}
		c.conn, err = secure.DialContext(ctx, "tcp", address)
	} else {
		c.conn, err = dialer.DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return err
	}
	c.deadline = time.Time{}
	// The buffer fits a typical response, so that it takes one read.
	c.reader = bufio.NewReaderSize(c.conn, min(4<<10+c.target.DecisionCount()*512, 64<<10))
	return nil
}

func (c *connection) Call(result *CallResult) {
	if err := c.roundTrip(result); err != nil {
		result.Err = err
		c.Close()
		c.serverIndex = (c.serverIndex + 1) % len(c.servers)
		return
	}
	if c.response.ConnectionClose() {
		c.Close()
	}
	result.Status, result.Body = c.response.StatusCode(), c.response.Body()
	pass, fail := c.target.Template.CountVerdicts(result.Status, result.Body)
	if pass+fail <= c.target.DecisionCount() {
		result.Pass, result.Fail = int64(pass), int64(fail)
	}
}

func (c *connection) roundTrip(result *CallResult) error {
	if c.conn == nil {
		if err := c.dial(c.ctx); err != nil {
			return err
		}
	}
	// Moving the deadline for every request would cost a timer update each time.
	if c.deadline.Sub(result.Sent) < c.timeout {
		c.deadline = result.Sent.Add(c.timeout + c.timeout/10)
		if err := c.conn.SetDeadline(c.deadline); err != nil {
			return err
		}
	}
	c.request = c.target.Template.AppendRequest(c.request[:0], c.servers[c.serverIndex].Host, result.FirstDecision)
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	return c.response.ReadLimitBody(c.reader, maxBodyBytes)
}

func (c *connection) Close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
