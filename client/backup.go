package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// backupIdleTimeout is the longest wait for data at any point of a backup.
const backupIdleTimeout = 20 * time.Second

// Backup streams to out a backup that holds every verdict and change acknowledged before the call. It
// tries each node once, until one begins to send; after an error, discard what was written. It needs an
// admin token and a quorum, and is not bound by Config.Timeout.
func (c *Client) Backup(ctx context.Context, out io.Writer) error {
	history := attemptHistory{last: &attemptFailure{err: errAttemptTimeout}}
	for _, url := range c.nodes.urls {
		failure := c.downloadBackup(ctx, url, out)
		if failure == nil {
			return nil
		}
		failure.mayHaveApplied = false
		// A problem that a node reported is more informative than another node's connection error.
		if _, explained := errors.AsType[*ProblemError](history.buildError("", nil)); !explained || !failure.retryable {
			history.addFailure(failure)
		}
		if !failure.retryable {
			break
		}
	}
	return history.buildError("", nil)
}

func (c *Client) downloadBackup(ctx context.Context, url string, out io.Writer) *attemptFailure {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.lifetime, func() { cancel(ErrClosed) })()
	idleTimer := time.AfterFunc(backupIdleTimeout, func() { cancel(errAttemptTimeout) })
	defer idleTimer.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+api.PathBackup, nil)
	if err != nil {
		return &attemptFailure{err: newBadInputError(err.Error()), clientError: true}
	}
	request.Header.Set("Authorization", c.authorization)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return &attemptFailure{err: fmt.Errorf("%s: %w", url, err), retryable: true}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes)) // A truncated body fails to parse.
		failure := httpResponse{status: response.StatusCode, body: body}.parseFailure()
		failure.retryable = !failure.clientError
		return failure
	}
	const stepBytes = 1 << 20
	for err == nil {
		idleTimer.Reset(backupIdleTimeout)
		_, err = io.CopyN(out, response.Body, stepBytes)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return &attemptFailure{err: fmt.Errorf("copying the backup from %s: %w", url, err)}
}
