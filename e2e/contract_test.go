package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

func init() { openapi3filter.RegisterBodyDecoder("application/jsonl", openapi3filter.PlainBodyDecoder) }

// contract validates requests and responses against an OpenAPI document.
type contract struct {
	document *openapi3.T
	mu       sync.Mutex
	// succeeded is the set of operations that have had a successful response.
	succeeded map[*openapi3.Operation]bool
}

func loadContract(t *testing.T, text string) *contract {
	t.Helper()
	document, err := openapi3.NewLoader().LoadFromData([]byte(text))
	requireNoError(t, err)
	return &contract{document: document, succeeded: map[*openapi3.Operation]bool{}}
}

// findRoute returns the route and path parameters of request, or nil if the document does not describe it.
func (c *contract) findRoute(request *http.Request) (*routers.Route, map[string]string) {
	segments := strings.Split(request.URL.EscapedPath(), "/")
	for _, path := range c.document.Paths.InMatchingOrder() {
		item, patterns, parameters := c.document.Paths.Value(path), strings.Split(path, "/"), map[string]string{}
		operation := item.GetOperation(request.Method)
		matches := operation != nil && len(patterns) == len(segments)
		for i := 0; matches && i < len(patterns); i++ {
			if strings.HasPrefix(patterns[i], "{") {
				parameters[strings.Trim(patterns[i], "{}")] = segments[i]
			} else {
				matches = patterns[i] == segments[i]
			}
		}
		if matches {
			return &routers.Route{
				Spec:      c.document,
				Path:      path,
				PathItem:  item,
				Method:    request.Method,
				Operation: operation,
			}, parameters
		}
	}
	return nil, nil
}

// validateExchange validates a response and, if the server accepted the request, the request too.
func (c *contract) validateExchange(request *http.Request, body string, r apiResponse) error {
	route, parameters := c.findRoute(request)
	if route == nil {
		if r.Status == http.StatusNotFound || r.Status == http.StatusMethodNotAllowed {
			return nil
		}
		return routers.ErrPathNotFound
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	options := &openapi3filter.Options{
		IncludeResponseStatus: true,
		AuthenticationFunc:    openapi3filter.NoopAuthenticationFunc,
	}
	input := &openapi3filter.RequestValidationInput{
		Request:    request,
		PathParams: parameters,
		Route:      route,
		Options:    options,
	}
	if r.Status < http.StatusBadRequest {
		c.succeeded[route.Operation] = true
		// A batch gets status 200 even if some of its items are invalid.
		options.ExcludeRequestBody = strings.Contains(r.body, `"status":400`)
		request.Body = io.NopCloser(strings.NewReader(body))
		if err := openapi3filter.ValidateRequest(request.Context(), input); err != nil {
			return err
		}
	}
	return openapi3filter.ValidateResponse(request.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input,
		Status:                 r.Status,
		Header:                 r.header,
		Body:                   io.NopCloser(strings.NewReader(r.body)),
		Options:                options,
	})
}

// forbidUndeclaredFields sets additionalProperties to false on the named schemas. They are served without it, so that
// callers accept fields that are added later.
func (c *contract) forbidUndeclaredFields() {
	for _, schema := range c.document.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
}
