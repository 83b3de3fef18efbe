// Package backend is an example of an API server that has its requests
// priced by their bodies, behind a gateway that would send quorumgate none.
//
// The gateway must skip the gate on this route, and overwrite X-Request-Id.
package backend

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/quorumgate/quorumgate/client"
)

// maxBodyBytes allows for JSON escaping within the 8 MiB of a call to /v1/consume.
const maxBodyBytes = 1 << 20

// Authenticate is the application's own check of who is calling.
type Authenticate func(*http.Request) (tenant, principal string, ok bool)

// Limit calls model for each request that passes on the policy's route.
func Limit(limiter *client.Client, route string, authenticate Authenticate, model http.Handler) http.Handler {
	limit := limiter.Middleware(func(r *http.Request) (client.Request, error) {
		tenant, principal, ok := authenticate(r)
		if !ok {
			return client.Request{}, &client.Rejection{Status: http.StatusUnauthorized, Message: "Unknown API key."}
		}
		body, err := io.ReadAll(r.Body)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return client.Request{}, &client.Rejection{
				Status:  http.StatusRequestEntityTooLarge,
				Message: "The body is over 1 MiB.",
			}
		}
		// The model must read exactly the text that is priced.
		if err != nil || !utf8.Valid(body) {
			return client.Request{}, &client.Rejection{
				Status:  http.StatusBadRequest,
				Message: "The body must be uncompressed UTF-8.",
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		r.Header.Del("Content-Encoding")
		return client.Request{
			TenantID: tenant, PrincipalID: principal, Route: route, Body: string(body),
			RequestID: r.Header.Get("X-Request-Id"),
		}, nil
	})
	return http.MaxBytesHandler(limit(model), maxBodyBytes)
}
