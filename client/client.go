package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	defaultTimeout        = 5 * time.Second
	defaultAttemptTimeout = 500 * time.Millisecond
	defaultMaxInFlight    = 4
	// maxTimeout is half of the default idempotency window.
	maxTimeout = 30 * time.Second
)

// Config says where a cluster is. Only Endpoints and Token are required.
type Config struct {
	// Endpoints are the nodes' API URLs, such as https://10.0.0.1:7410, as
	// `quorumgate status` shows them. Plain http is for loopback only.
	Endpoints []string
	// Token is the text of gateway.token or, for admin calls, admin.token.
	Token string
	// RootCAs holds the cluster's ca.pem. Nil means the system's roots.
	RootCAs *x509.CertPool

	// Timeout bounds a call with all its retries: 5 s by default, 30 s at most.
	// Keep it under half of the policy's idempotency window, since a retry after
	// the window would be charged again.
	Timeout time.Duration
	// AttemptTimeout is how long to wait for a node's response before trying another node: 500 ms by
	// default. It doubles after each timeout, so that a slow cluster can still respond.
	AttemptTimeout time.Duration
	// MaxInFlight is the maximum number of HTTP requests that Consume keeps open: 4 by default. It opens
	// more than two only while responses are slow. Calls that arrive meanwhile are batched into the next
	// request.
	MaxInFlight int
	// Logger receives the errors that prevent Middleware from deciding a request. Nil means slog.Default.
	Logger *slog.Logger
}

// Client is a connection to one cluster. It is safe for concurrent use, and batches concurrent calls, so
// share one Client.
type Client struct {
	timeout        time.Duration
	attemptTimeout time.Duration
	authorization  string
	logger         *slog.Logger
	transport      *http.Transport
	nodes          *nodeSelector
	batcher        batcher
	settlements    backgroundSettlements

	// lifetime ends, with the cause ErrClosed, at Close.
	lifetime       context.Context
	cancelLifetime context.CancelCauseFunc
}

// New checks the configuration and returns a client. It does not connect.
func New(config Config) (*Client, error) {
	token := strings.TrimSpace(config.Token)
	switch {
	case token == "":
		return nil, errors.New("client: Token is empty")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("client: Token contains a space or a character that is not printable ASCII")
	case config.Timeout < 0 || config.Timeout > maxTimeout:
		return nil, fmt.Errorf(
			"client: Timeout is %s; it must be between 0 and %s, to stay inside the idempotency window",
			config.Timeout,
			maxTimeout,
		)
	case config.AttemptTimeout < 0 || config.MaxInFlight < 0:
		return nil, errors.New("client: AttemptTimeout and MaxInFlight cannot be negative")
	}
	c := &Client{
		timeout:        cmp.Or(config.Timeout, defaultTimeout),
		attemptTimeout: cmp.Or(config.AttemptTimeout, defaultAttemptTimeout),
		authorization:  "Bearer " + token,
		logger:         cmp.Or(config.Logger, slog.Default()),
	}
	var err error
	if c.nodes, err = newNodeSelector(config.Endpoints, c.isHealthy); err != nil {
		return nil, fmt.Errorf("client: %w", err)
	}
	// With HTTP/1.1, canceling an attempt also closes its connection.
	c.transport = &http.Transport{
		DialContext:         (&net.Dialer{Timeout: c.timeout}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: config.RootCAs, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: c.timeout,
		MaxIdleConnsPerHost: max(64, config.MaxInFlight),
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		WriteBufferSize:     32 << 10,
		ReadBufferSize:      32 << 10,
	}
	c.lifetime, c.cancelLifetime = context.WithCancelCause(context.Background())
	c.batcher.maxSenders = cmp.Or(config.MaxInFlight, defaultMaxInFlight)
	c.batcher.timeout = c.timeout
	c.batcher.sendBatch = func(calls []*call) { c.decideCalls(c.lifetime, calls) }
	return c, nil
}

// Close waits up to Config.Timeout for the settlements of [Client.Middleware]. It then
// ends the calls in progress with [ErrClosed] and releases the connections.
func (c *Client) Close() {
	c.settlements.drainSettlements()
	c.cancelLifetime(ErrClosed)
	c.transport.CloseIdleConnections()
}

// withTimeout returns a context that is also canceled by Close and after Config.Timeout.
func (c *Client) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.lifetime.Err() != nil {
		cancel(ErrClosed)
	}
	detach := context.AfterFunc(c.lifetime, func() { cancel(ErrClosed) })
	ctx, stopTimer := context.WithTimeoutCause(ctx, c.timeout, errTimeout)
	return ctx, func() {
		detach()
		stopTimer()
		cancel(nil)
	}
}
