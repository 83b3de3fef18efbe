package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/hashicorp/raft"
)

// The control stream carries infrequent RPCs between nodes, as JSON over HTTP.
const (
	controlStream = "control"

	pathReport   = "/report"
	pathMembers  = "/members"
	pathActivity = "/activity"
	pathRevision = "/revision"

	maxControlMessageBytes = 1 << 20
)

func newControlServer(handler http.Handler, logger *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ConnContext:       storePeerName,
		ReadHeaderTimeout: rpcTimeout,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
}

func newJSONHandler[Request, Response any](handle func(context.Context, Request) Response) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxControlMessageBytes), &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.MarshalWrite(w, handle(r.Context(), request)) // An error means that the peer disconnected.
	}
}

// peerClient sends control RPCs to other nodes.
type peerClient struct {
	*localNode
	httpClient *http.Client
	// buildLocalReport serves this node's own report without an RPC.
	buildLocalReport func(context.Context, reportRequest) peerReport
}

func newPeerClient(local *localNode) *peerClient {
	return &peerClient{localNode: local, httpClient: &http.Client{Transport: &http.Transport{
		IdleConnTimeout: time.Minute,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			name, _, _ := net.SplitHostPort(address)
			ctx, cancel := context.WithTimeout(ctx, rpcTimeout)
			defer cancel()
			return local.options.Network.Dial(ctx, name, controlStream)
		},
	}}}
}

// callPeer posts request to path on the named node, and decodes the response.
func callPeer[Response any](
	ctx context.Context, client *peerClient, name, path string, request any,
) (response Response, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+name+path, bytes.NewReader(body))
	if err != nil {
		return response, err
	}
	// Every RPC is idempotent. This header lets net/http retry it on a stale connection.
	httpRequest.Header["Idempotency-Key"] = nil
	httpResponse, err := client.httpClient.Do(httpRequest)
	if err != nil {
		return response, errors.Unwrap(err) // Omit the URL, which is not a real address.
	}
	defer httpResponse.Body.Close()
	if httpResponse.StatusCode != http.StatusOK {
		return response, fmt.Errorf("%s responded with %s", name, httpResponse.Status)
	}
	err = json.UnmarshalRead(io.LimitReader(httpResponse.Body, maxControlMessageBytes), &response)
	return response, err
}

// isProcessDown reports whether dialing the node fails before the timeout. A dial that times
// out may be a pause or a partition, and is left to Raft's election timeout.
func (c *peerClient) isProcessDown(ctx context.Context, id raft.ServerID) bool {
	ctx, cancel := context.WithTimeout(ctx, c.options.ElectionTimeout/2)
	defer cancel()
	conn, err := c.options.Network.Dial(ctx, parseNodeName(id), controlStream)
	if err == nil {
		_ = conn.Close()
	}
	deadline, _ := ctx.Deadline()
	return err != nil && ctx.Err() == nil && time.Now().Before(deadline)
}

// mergePeerNames returns the sorted union of names and the nodes that the network knows.
func (c *peerClient) mergePeerNames(names []string) []string {
	merged := slices.Clone(names)
	for _, peer := range c.options.Network.Peers() {
		merged = append(merged, peer.Name)
	}
	return sortUnique(merged)
}
