package gatewaytest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The types in this file hold optional Envoy settings. Their methods apply Envoy's defaults.

type retryPolicy struct {
	NumRetries int `yaml:"num_retries"`
	BackOff    struct {
		BaseInterval time.Duration `yaml:"base_interval"`
		MaxInterval  time.Duration `yaml:"max_interval"`
	} `yaml:"retry_back_off"`
	HostPredicates      []struct{ Name string } `yaml:"retry_host_predicate"`
	MaxHostReselections int                     `yaml:"host_selection_retry_max_attempts"`
}

// getPerTryTimeout returns max_interval, which ext_authz also uses as the timeout of each attempt.
func (p retryPolicy) getPerTryTimeout() time.Duration {
	return cmp.Or(p.BackOff.MaxInterval, 10*cmp.Or(p.BackOff.BaseInterval, time.Second))
}

// getReselectionLimit returns how often a retry may skip a host that was already attempted.
func (p retryPolicy) getReselectionLimit() int {
	if !slices.Contains(p.HostPredicates, struct{ Name string }{"envoy.retry_host_predicates.previous_hosts"}) {
		return 0
	}
	return cmp.Or(p.MaxHostReselections, 1)
}

type envoyCluster struct {
	Name            string
	CircuitBreakers struct {
		Thresholds []struct {
			MaxConnections     int `yaml:"max_connections"`
			MaxPendingRequests int `yaml:"max_pending_requests"`
			MaxRequests        int `yaml:"max_requests"`
		}
	} `yaml:"circuit_breakers"`
	ProtocolOptions map[string]struct {
		Common struct {
			IdleTimeout time.Duration `yaml:"idle_timeout"`
		} `yaml:"common_http_protocol_options"`
	} `yaml:"typed_extension_protocol_options"`
}

// getConcurrencyLimit returns the lowest circuit breaker threshold.
func (c envoyCluster) getConcurrencyLimit() int {
	const defaultThreshold = 1024
	if len(c.CircuitBreakers.Thresholds) == 0 {
		return defaultThreshold
	}
	limits := c.CircuitBreakers.Thresholds[0]
	return min(cmp.Or(limits.MaxConnections, defaultThreshold), cmp.Or(limits.MaxPendingRequests, defaultThreshold),
		cmp.Or(limits.MaxRequests, defaultThreshold))
}

func (c envoyCluster) getIdleTimeout() time.Duration {
	options := c.ProtocolOptions["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"]
	return cmp.Or(options.Common.IdleTimeout, time.Hour)
}

func (c envoyCluster) newTransport() *http.Transport {
	return &http.Transport{
		MaxConnsPerHost: c.getConcurrencyLimit(), IdleConnTimeout: c.getIdleTimeout(), DisableCompression: true,
	}
}

type connectionManager struct {
	StreamIdleTimeout time.Duration `yaml:"stream_idle_timeout"`
	RouteConfig       struct {
		ResponseHeaders []headerOption `yaml:"response_headers_to_add"`
	} `yaml:"route_config"`
	LocalReplyConfig struct {
		Mappers []struct {
			Headers []headerOption `yaml:"headers_to_add"`
		}
	} `yaml:"local_reply_config"`
}

func (m connectionManager) getStreamIdleTimeout() time.Duration {
	return cmp.Or(m.StreamIdleTimeout, 5*time.Minute)
}

// addResponseHeaders applies the route's headers to every response, and those of the
// first mapper to a response that did not come from the backend.
func (m connectionManager) addResponseHeaders(header http.Header, requestID string, isLocalReply bool) {
	options := m.RouteConfig.ResponseHeaders
	if mappers := m.LocalReplyConfig.Mappers; isLocalReply && len(mappers) > 0 {
		options = slices.Concat(options, mappers[0].Headers)
	}
	for _, option := range options {
		if option.AppendAction != "ADD_IF_ABSENT" || header.Get(option.Header.Key) == "" {
			header.Add(option.Header.Key, strings.ReplaceAll(option.Header.Value, "%REQ(X-REQUEST-ID)%", requestID))
		}
	}
}

type headerOption struct {
	Header       struct{ Key, Value string }
	AppendAction string `yaml:"append_action"`
}
