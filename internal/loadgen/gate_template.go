package loadgen

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/quorumgate/quorumgate/api"
)

// GateOptions describes the end client requests that a gateway forwards to /v1/gate.
type GateOptions struct {
	// Token is the gateway's.
	Token string
	// Credentials are API keys or JWTs, over which the requests are spread.
	Credentials       []string
	Method, Host, URI string
	// Body is the end client's JSON, for a gateway that passes it on.
	Body string
	// AsEndClient sends the end client's request itself, to a real gateway.
	AsEndClient bool
}

// GateTemplate renders calls to /v1/gate as a gateway sends them, with a request id in X-Request-Id.
type GateTemplate struct {
	credentials []string
	// headerPrefix is a request up to its host, and suffix is what follows its request id.
	headerPrefix, suffix string
	// host, if set, replaces the server's.
	host string
}

// NewGateTemplate checks the options and builds the parts that all requests share.
func NewGateTemplate(options GateOptions) (*GateTemplate, error) {
	if len(options.Credentials) == 0 {
		return nil, errors.New("requests to the gate need at least one credential")
	}
	g, method := &GateTemplate{credentials: options.Credentials, suffix: "\r\n\r\n"}, http.MethodGet
	if options.Body != "" {
		method = http.MethodPost
		g.suffix = fmt.Sprintf(
			"\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			len(options.Body),
			options.Body,
		)
	}
	if options.AsEndClient {
		g.headerPrefix, g.host = fmt.Sprintf("%s %s HTTP/1.1\r\nHost: ", options.Method, options.URI), options.Host
		return g, nil
	}
	g.headerPrefix = fmt.Sprintf(
		"%s %s HTTP/1.1\r\n%s: %s\r\n%s: %s\r\n%s: %s\r\n%s: %s\r\nHost: ",
		method,
		api.PathGate,
		api.HeaderToken,
		options.Token,
		api.HeaderForwardedMethod,
		options.Method,
		api.HeaderForwardedHost,
		options.Host,
		api.HeaderForwardedURI,
		options.URI,
	)
	return g, nil
}

// DecisionCount implements [Shape].
func (*GateTemplate) DecisionCount() int { return 1 }

// AppendRequest implements [Shape].
func (g *GateTemplate) AppendRequest(dst []byte, host string, id DecisionID) []byte {
	dst = append(append(dst, g.headerPrefix...), cmp.Or(g.host, host)...)
	dst = append(append(dst, "\r\nAuthorization: Bearer "...), g.credentials[id.ChooseIndex(len(g.credentials))]...)
	dst = id.AppendRequestID(append(dst, "\r\nX-Request-Id: "...))
	return append(dst, g.suffix...)
}

// CountVerdicts implements [Shape].
func (*GateTemplate) CountVerdicts(status int, _ []byte) (pass, fail int) {
	switch status {
	case http.StatusOK:
		return 1, 0
	case http.StatusTooManyRequests:
		return 0, 1
	}
	return 0, 0
}
