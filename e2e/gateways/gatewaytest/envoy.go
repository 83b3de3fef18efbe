package gatewaytest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// envoy emulates Envoy's HTTP ext_authz filter:
//
//   - The call keeps the end client's method and Host, has its path after
//     path_prefix, and of its other headers has Authorization and allowed_headers.
//   - Only 200 admits. A 5xx or no response gives status_on_error, with no body.
//     Any other response is relayed unchanged.
//   - Every client counts as internal, so its X-Request-Id is kept unless removed.
//   - Repeated headers are joined with commas, unless encode_raw_headers is set.
//   - Each attempt has its own timeout, and takes the next node of a shared round robin.
//   - An upgrade gets 403, except that an h2c offer is removed.
type envoy struct {
	envoyConfig
	transports      map[string]*http.Transport // By URL scheme: http for the backend, https for the nodes.
	timeout         time.Duration
	roundRobinIndex atomic.Uint32
	log             *os.File
}

func (g *Gateway) startEnvoy(t testing.TB) {
	text, err := os.ReadFile(g.writeConfigFile(t, "envoy.yaml", ReadFile(t, "envoy/envoy.yaml")))
	requireNoError(t, err)
	e := &envoy{envoyConfig: readEnvoyConfig(t, string(text))}
	ca, err := os.ReadFile(e.caFile)
	requireNoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	e.transports = map[string]*http.Transport{
		"http": e.backendCluster.newTransport(), "https": e.gateCluster.newTransport(),
	}
	e.transports["http"].ResponseHeaderTimeout = e.manager.getStreamIdleTimeout()
	e.transports["https"].TLSClientConfig = &tls.Config{RootCAs: roots, ServerName: e.serverName}
	e.timeout, err = time.ParseDuration(e.authz.HTTPService.ServerURI.Timeout)
	requireNoError(t, err)
	e.log, err = os.OpenFile(e.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	requireNoError(t, err)
	listener, err := net.Listen("tcp", e.listenAddress)
	requireNoError(t, err)
	server := &http.Server{Handler: e}
	go func() { _ = server.Serve(listener) }() // Serve returns when the server is closed.
	t.Cleanup(func() {
		server.Close()
		for _, transport := range e.transports {
			transport.CloseIdleConnections()
		}
		e.log.Close()
	})
}

func (e *envoy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	for _, name := range e.removedHeaders {
		r.Header.Del(name)
	}
	r.Header.Set("X-Request-Id", cmp.Or(r.Header.Get("X-Request-Id"), rand.Text()))
	response, upstream := e.handleRequest(w, r)
	maps.Copy(w.Header(), response.header)
	e.manager.addResponseHeaders(w.Header(), r.Header.Get("X-Request-Id"), upstream == "")
	w.WriteHeader(response.status)
	_, _ = w.Write(response.body) // The end client may have disconnected.
	e.writeLog(start, r, response, upstream)
}

type bufferedResponse struct {
	status int
	header http.Header
	body   []byte
}

func (e *envoy) handleRequest(w http.ResponseWriter, r *http.Request) (response bufferedResponse, upstream string) {
	if protocol := r.Header.Get("Upgrade"); strings.EqualFold(protocol, "h2c") {
		r.Header.Del("Upgrade")
	} else if protocol != "" {
		return bufferedResponse{status: http.StatusForbidden}, ""
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, e.authz.WithRequestBody.MaxRequestBytes))
	if err != nil {
		return bufferedResponse{status: http.StatusRequestEntityTooLarge}, ""
	}
	verdict, err := e.callAuthorizationService(r, body)
	switch {
	case err != nil && !e.authz.FailureModeAllow:
		statuses := map[string]int{"ServiceUnavailable": http.StatusServiceUnavailable}
		return bufferedResponse{status: cmp.Or(statuses[e.authz.StatusOnError.Code], http.StatusForbidden)}, ""
	case err == nil && verdict.status != http.StatusOK:
		return verdict, ""
	}
	allowed := e.authz.HTTPService.Response
	copyHeaders(r.Header, verdict.header, allowed.ToUpstream.contains)
	copyHeaders(w.Header(), verdict.header, allowed.ToClientOnSuccess.contains)
	if response, err = e.sendRequest(r.Context(), "http", e.backend[0], r.RequestURI, r, r.Header, body); err != nil {
		response = bufferedResponse{status: http.StatusServiceUnavailable}
	}
	return response, e.backend[0]
}

func (e *envoy) callAuthorizationService(r *http.Request, body []byte) (response bufferedResponse, err error) {
	service, header := e.authz.HTTPService, http.Header{}
	copyHeaders(header, r.Header, func(name string) bool {
		return name == "Authorization" || e.authz.AllowedHeaders.contains(name)
	})
	if !e.authz.EncodeRawHeaders {
		for name, values := range header {
			header[name] = []string{strings.Join(values, ",")}
		}
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	for _, added := range service.Request.HeadersToAdd {
		header.Set(added.Key, strings.ReplaceAll(added.Value, "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%", address))
	}
	ctx, cancel := context.WithTimeout(r.Context(), e.timeout)
	defer cancel()
	var attemptedNodes []string
	for range 1 + service.RetryPolicy.NumRetries {
		node := e.selectNode(attemptedNodes)
		attemptedNodes = append(attemptedNodes, node)
		attemptCtx, cancelAttempt := context.WithTimeout(ctx, service.RetryPolicy.getPerTryTimeout())
		response, err = e.sendRequest(attemptCtx, "https", node, service.PathPrefix+r.RequestURI, r, header, body)
		cancelAttempt()
		if err == nil && response.status < http.StatusBadGateway {
			break
		}
	}
	if err == nil && response.status >= http.StatusInternalServerError {
		err = errors.New("the authorization service failed")
	}
	return response, err
}

// selectNode returns the next node, skipping attemptedNodes as far as the retry policy allows.
func (e *envoy) selectNode(attemptedNodes []string) (node string) {
	for range 1 + e.authz.HTTPService.RetryPolicy.getReselectionLimit() {
		if node = e.nodes[int(e.roundRobinIndex.Add(1))%len(e.nodes)]; !slices.Contains(attemptedNodes, node) {
			break
		}
	}
	return node
}

func (e *envoy) sendRequest(
	ctx context.Context,
	scheme, address, target string,
	r *http.Request,
	header http.Header,
	body []byte,
) (bufferedResponse, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, scheme+"://"+address+target, bytes.NewReader(body))
	if err != nil {
		return bufferedResponse{}, err
	}
	request.Host, request.Header = r.Host, header
	response, err := e.transports[scheme].RoundTrip(request)
	if err != nil {
		return bufferedResponse{}, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return bufferedResponse{response.StatusCode, response.Header, body}, err
}

func copyHeaders(to, from http.Header, allowed func(name string) bool) {
	for name, values := range from {
		if allowed(name) {
			to[name] = values
		}
	}
}

var headerOperator = regexp.MustCompile(`^%(REQ|RESP)\(([A-Z-]+)\)%$`)

func (e *envoy) writeLog(start time.Time, r *http.Request, response bufferedResponse, upstream string) {
	operators := map[string]string{
		"%START_TIME%":      start.UTC().Format(time.RFC3339Nano),
		"%UPSTREAM_HOST%":   upstream,
		"%RESPONSE_CODE%":   strconv.Itoa(response.status),
		"%REQ(:METHOD)%":    r.Method,
		"%REQ(:AUTHORITY)%": r.Host,
		"%REQ(:PATH)%":      r.RequestURI,
	}
	line := map[string]string{}
	for key, operator := range e.logFormat {
		line[key] = operators[operator]
		if match := headerOperator.FindStringSubmatch(operator); match != nil {
			line[key] = map[string]http.Header{"REQ": r.Header, "RESP": response.header}[match[1]].Get(match[2])
		}
	}
	if text, err := json.Marshal(line); err == nil {
		_, _ = e.log.Write(append(text, '\n')) // A failed write shows up as a missing line in the test.
	}
}
