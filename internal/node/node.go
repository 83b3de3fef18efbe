package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/httpapi"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/cluster/store"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/lib/connlimit"
	"github.com/quorumgate/quorumgate/internal/metrics"
	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/rejections"
	"github.com/quorumgate/quorumgate/transport"
)

const (
	// responseTimeout is how long the last requests have to write their responses at shutdown.
	responseTimeout = time.Second
	closeTimeout    = 5 * time.Second
)

// environment holds the dependencies that a build with the tag "faults" replaces.
type environment struct {
	Clock cluster.Clock
	// The remaining fields are optional.
	Dial        transport.DialFunc
	Wrappers    cluster.Wrappers
	EditRequest func(*fsm.Request)
}

type node struct {
	settings *config.Node
	// secrets holds the values loaded at startup. keys is replaced when the key files change.
	secrets     *pki.Secrets
	keys        atomic.Pointer[activeKeys]
	environment environment
	logger      *slog.Logger
	network     *transport.Network
	// connectionLimit bounds the API's connections.
	connectionLimit int
	rejectionLog    *rejections.Log
}

// Run runs the node until it fails or ctx ends. In the second case it returns nil.
func Run(ctx context.Context, settings *config.Node, logger *slog.Logger) error {
	lock, err := store.Lock(settings.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	n := &node{settings: settings, logger: logger, rejectionLog: rejections.NewLog(rejections.DefaultCapacity)}
	if n.connectionLimit, err = readConnectionLimit(); err != nil {
		return err
	}
	if n.secrets, err = settings.LoadSecrets(); err != nil {
		return err
	}
	n.keys.Store(newActiveKeys(n.secrets))
	if n.environment, err = newEnvironment(ctx, settings, logger); err != nil {
		return err
	}
	if n.network, err = n.openNetwork(); err != nil {
		return err
	}
	defer n.network.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go tuneGarbageCollector(ctx)
	go n.watchKeys(ctx)
	for {
		if err = n.serveUntilStopped(ctx); !errors.Is(err, cluster.ErrRestart) {
			return err
		}
		logger.Warn("restarting in place", "reason", err)
	}
}

func (n *node) openNetwork() (*transport.Network, error) {
	settings := n.settings
	var seeds []transport.Seed
	for _, seed := range settings.Seeds() {
		seeds = append(seeds, transport.Seed(seed))
	}
	return transport.Open(transport.Config{
		Name:            settings.Name,
		ClusterID:       settings.ClusterID,
		APIURL:          settings.API.URL,
		Seeds:           seeds,
		PeerBind:        settings.Peer.Bind,
		PeerAdvertise:   settings.Peer.Advertise,
		GossipBind:      settings.Gossip.Bind,
		GossipAdvertise: settings.Gossip.Advertise,
		LastKnownPeers:  n.loadKnownPeers(),
		Keys:            newTransportKeys(n.secrets),
		Dial:            n.environment.Dial,
		Logger:          n.logger,
	})
}

func (n *node) openLedger() (evidence *ledger.Ledger, closeLedger func() error, err error) {
	const streamName = "ledger"
	settings := n.settings
	evidence, err = ledger.Open(ledger.Options{
		Directory: filepath.Join(settings.DataDir, "ledger"),
		Origin:    cluster.LedgerOrigin(settings.ClusterID),
		Node:      settings.Name,
		Key:       n.secrets.LedgerKey,
		MaxAge:    settings.Evidence.MaxAge,
		MaxBytes:  settings.Evidence.MaxBytes,
		Logger:    n.logger,
		Dial: func(ctx context.Context, peerName string) (net.Conn, error) {
			return n.network.Dial(ctx, peerName, streamName)
		},
		Peers: func() (names []string) {
			for _, peer := range n.network.Peers() {
				names = append(names, peer.Name)
			}
			return names
		},
	})
	if err != nil {
		return nil, nil, err
	}
	listener := n.network.Listen(streamName)
	go evidence.Serve(listener)
	return evidence, func() error {
		_ = listener.Close() // The ledger may have closed it.
		return evidence.Close()
	}, nil
}

func (n *node) openCluster(evidence *ledger.Ledger, observer cluster.Observer) (*cluster.Node, error) {
	settings := n.settings
	var initialMembers []string
	for _, seed := range settings.InitialMembers {
		initialMembers = append(initialMembers, seed.Name)
	}
	var tokens []fsm.Token
	for _, token := range settings.Tokens {
		secret, _ := fsm.ParseDigest(token.SHA256) // The settings have been validated.
		tokens = append(tokens, fsm.Token{Name: token.Name, Role: token.Role, Secrets: []fsm.Digest{secret}})
	}
	return cluster.Open(cluster.Options{
		Tokens:                 fsm.NewTokenSet(tokens),
		Level:                  fsm.MaxLevel,
		Name:                   settings.Name,
		DataDir:                settings.DataDir,
		InitialMembers:         initialMembers,
		PolicyKeys:             n.secrets.PolicyKeys,
		ElectionTimeout:        settings.ElectionTimeout,
		ProposalTimeout:        settings.Deadline,
		SnapshotThresholdBytes: settings.SnapshotBytes,
		RestoreFile:            settings.RestoreFile,
		ExtendStatus:           n.extendStatus,
		Ledger:                 evidence,
		Network:                n.network,
		Clock:                  n.environment.Clock,
		Wrappers:               n.environment.Wrappers,
		Logger:                 n.logger,
		Observer:               observer,
	})
}

func (n *node) openListener() (*connlimit.Listener, error) {
	listener, err := net.Listen("tcp", n.settings.API.Bind)
	if err != nil {
		return nil, fmt.Errorf("opening the API port: %w", err)
	}
	return connlimit.NewListener(listener.(*net.TCPListener), n.connectionLimit, n.logger), nil
}

// wrapInTLS returns listener itself if the API does not use TLS.
func (n *node) wrapInTLS(listener net.Listener) net.Listener {
	if !n.settings.APIUsesTLS() {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return n.keys.Load().certificate, nil },
		MinVersion:     tls.VersionTLS12,
	})
}

// serveUntilStopped opens the ledger, the cluster member and the API, and closes them when one stops.
func (n *node) serveUntilStopped(ctx context.Context) error {
	evidence, closeLedger, err := n.openLedger()
	if err != nil {
		return err
	}
	nodeMetrics := metrics.New()
	member, err := n.openCluster(evidence, nodeMetrics.ClusterObserver())
	if err != nil {
		return errors.Join(err, closeWithTimeout(closeLedger))
	}
	nodeMetrics.StartSampling(member)
	closeAll := func() error { return errors.Join(member.Close(), closeLedger()) }
	// The port opens last. While a large state loads, connections are then refused
	// immediately and clients fail over, instead of waiting on an open port.
	listener, err := n.openListener()
	if err != nil {
		return errors.Join(err, closeWithTimeout(closeAll))
	}
	controller := admission.New(admission.Options{
		Cluster:               member,
		ErrorLog:              evidence,
		Logger:                n.logger,
		MaxDelayedRequests:    computeDelayLimit(n.connectionLimit),
		ObserveDecisions:      nodeMetrics.ObserveDecisions,
		ObserveTokenRejection: nodeMetrics.CountTokenRejection,
		EditRequest:           n.environment.EditRequest,
	})
	server := httpapi.NewServer(httpapi.Options{
		Cluster: member, Admission: controller, Ledger: evidence, Metrics: nodeMetrics,
		Rejections: n.rejectionLog, Settings: n.settings, Logger: n.logger,
	})
	listener.ConfigureServer(server)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go n.watchPeers(ctx, member)
	var serveErr error
	serveReturned := make(chan struct{})
	go func() {
		defer close(serveReturned)
		serveErr = server.Serve(n.wrapInTLS(listener))
	}()
	n.logger.Info("serving", "url", n.settings.API.URL, "connection_limit", n.connectionLimit)

	// A failed node does not wait for long delays, because the cluster is one member short until it restarts.
	shutdownTimeout := min(n.settings.ShutdownTimeout, n.settings.Deadline)
	select {
	case <-ctx.Done():
		n.logger.Info("stopping")
		member.BeginShutdown()
		shutdownTimeout = n.settings.ShutdownTimeout
	case <-member.Done():
		err = member.Err()
	case <-serveReturned:
		err = serveErr
	}
	_ = listener.Close() // Serve has closed it if it returned.
	<-serveReturned
	controller.BeginShutdown(time.Now().Add(shutdownTimeout))
	n.drainServer(server, listener, shutdownTimeout)
	controller.Close()
	closeErr := closeWithTimeout(closeAll)
	if closeErr != nil && errors.Is(err, cluster.ErrRestart) {
		return closeErr // A store that did not close cannot be reopened.
	}
	return errors.Join(err, closeErr)
}

// drainServer lets the open requests finish, and closes server. Delays may last for
// timeout, and a decision always has its full deadline.
func (n *node) drainServer(server *http.Server, listener *connlimit.Listener, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), max(timeout, n.settings.Deadline)+responseTimeout)
	defer cancel()
	if openCount := listener.Drain(ctx); openCount > 0 {
		n.logger.Warn("closing connections that are still in use", "count", openCount, "shutdown_timeout", timeout)
	}
	_ = server.Close() // Its error is that of the listener, which is closed already.
}

// closeWithTimeout calls closeStores, and returns after closeTimeout even if the disk is unresponsive.
func closeWithTimeout(closeStores func() error) error {
	closed := make(chan error, 1)
	go func() { closed <- closeStores() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("the data directory did not close within %v", closeTimeout)
	}
}
