package identity

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	callTimeout      = 5 * time.Second
	maxResponseBytes = 1 << 20
	// maxCallsInFlight is the maximum number of concurrent requests to one provider.
	maxCallsInFlight = 256
	// outageBackoff is how long no requests are sent to a provider after it fails.
	outageBackoff     = time.Second
	outageLogInterval = 10 * time.Second
)

// newHTTPClient returns a client that does not follow redirects, which could send a secret to
// another host or downgrade a key fetch to plain HTTP.
func newHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = maxCallsInFlight
	transport.MaxResponseHeaderBytes = 64 << 10
	return &http.Client{
		Transport:     transport,
		Timeout:       callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// endpoint sends the HTTP requests to one provider, with deduplication, a concurrency limit and
// backoff.
type endpoint struct {
	resolver     *Resolver
	providerName string

	inFlight     atomic.Int64
	backoffUntil atomic.Pointer[time.Time]
	nextLogAt    atomic.Pointer[time.Time]
	callGroup    singleflight.Group
}

func (e *endpoint) isBefore(deadline *atomic.Pointer[time.Time]) bool {
	t := deadline.Load()
	return t != nil && e.resolver.now().Before(*t)
}

func (e *endpoint) isInBackoff() bool { return e.isBefore(&e.backoffUntil) }

func (e *endpoint) startBackoff() { e.backoffUntil.Store(new(e.resolver.now().Add(outageBackoff))) }

func (e *endpoint) newUnavailableError() error {
	return fmt.Errorf("%w: %q", ErrUnavailable, e.providerName)
}

// startSharedCall runs call in the background. Concurrent callers with the same key share one
// execution. Errors are logged at most once per outageLogInterval.
func startSharedCall[T any](e *endpoint, key string, call func() (T, error)) <-chan singleflight.Result {
	return e.callGroup.DoChan(key, func() (any, error) {
		result, err := call()
		if err != nil && !e.isBefore(&e.nextLogAt) {
			e.nextLogAt.Store(new(e.resolver.now().Add(outageLogInterval)))
			e.resolver.logger.Warn("identity provider is unavailable", "provider", e.providerName, "error", err)
		}
		return result, err
	})
}

// awaitSharedCall calls startSharedCall and waits for the result or for ctx. It fails immediately
// during a backoff.
func awaitSharedCall[T any](
	ctx context.Context,
	e *endpoint,
	key string,
	call func() (T, error),
) (result T, err error) {
	if e.isInBackoff() {
		return result, e.newUnavailableError()
	}
	select {
	case outcome := <-startSharedCall(e, key, call):
		if outcome.Err == nil {
			return outcome.Val.(T), nil
		}
	case <-ctx.Done():
	}
	return result, e.newUnavailableError()
}

// sendRequest returns the response body, or an error if the status is not 200. prepare may be nil.
func (e *endpoint) sendRequest(method, url, body string, prepare func(*http.Request)) ([]byte, error) {
	defer e.inFlight.Add(-1)
	if e.inFlight.Add(1) > maxCallsInFlight {
		return nil, fmt.Errorf("too many concurrent requests to the provider (maximum %d)", maxCallsInFlight)
	}
	request, err := http.NewRequestWithContext(e.resolver.lifetimeCtx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if prepare != nil {
		prepare(request)
	}
	response, err := e.resolver.client.Do(request)
	if err != nil {
		e.startBackoff()
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	// Only these statuses start a backoff. Others may be caused by a single token, which must not
	// block other callers.
	case http.StatusUnauthorized,
		http.StatusTooManyRequests,
		http.StatusBadGateway,
		http.StatusServiceUnavailable,
		http.StatusGatewayTimeout:
		e.startBackoff()
		fallthrough
	default:
		return nil, fmt.Errorf("%s returned status %d", url, response.StatusCode)
	}
	responseBody, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	if len(responseBody) > maxResponseBytes {
		return nil, fmt.Errorf("%s returned more than %d bytes", url, maxResponseBytes)
	}
	return responseBody, err
}
