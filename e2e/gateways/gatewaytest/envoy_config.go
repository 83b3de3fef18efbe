package gatewaytest

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

// envoyConfig is the part of Envoy's configuration that the emulator implements.
type envoyConfig struct {
	listenAddress      string
	backend, nodes     []string
	caFile, serverName string
	// removedHeaders are the request headers that are stripped before any filter runs.
	removedHeaders []string
	authz          extAuthz
	logPath        string
	logFormat      map[string]string

	manager                     connectionManager
	backendCluster, gateCluster envoyCluster
}

type extAuthz struct {
	FailureModeAllow bool                  `yaml:"failure_mode_allow"`
	EncodeRawHeaders bool                  `yaml:"encode_raw_headers"`
	StatusOnError    struct{ Code string } `yaml:"status_on_error"`
	WithRequestBody  struct {
		MaxRequestBytes int64 `yaml:"max_request_bytes"`
	} `yaml:"with_request_body"`
	AllowedHeaders headerList `yaml:"allowed_headers"`
	HTTPService    struct {
		ServerURI   struct{ Timeout string } `yaml:"server_uri"`
		PathPrefix  string                   `yaml:"path_prefix"`
		RetryPolicy retryPolicy              `yaml:"retry_policy"`
		Request     struct {
			HeadersToAdd []struct{ Key, Value string } `yaml:"headers_to_add"`
		} `yaml:"authorization_request"`
		Response struct {
			ToUpstream        headerList `yaml:"allowed_upstream_headers"`
			ToClientOnSuccess headerList `yaml:"allowed_client_headers_on_success"`
		} `yaml:"authorization_response"`
	} `yaml:"http_service"`
}

type headerPattern struct{ Exact string }

type headerList struct{ Patterns []headerPattern }

func (l headerList) contains(name string) bool {
	return slices.Contains(l.Patterns, headerPattern{strings.ToLower(name)})
}

type socketAddress struct {
	Address string
	Port    string `yaml:"port_value"`
}

func (a socketAddress) String() string { return net.JoinHostPort(a.Address, a.Port) }

func readEnvoyConfig(t testing.TB, text string) envoyConfig {
	const (
		manager    = "listeners[0].filter_chains[0].filters[0].typed_config"
		log        = manager + ".access_log[0].typed_config"
		validation = "clusters[1].transport_socket.typed_config.common_tls_context.validation_context"
	)
	endpoints := func(cluster string) (addresses []string) {
		path := cluster + ".load_assignment.endpoints[0].lb_endpoints[*].endpoint.address.socket_address"
		for _, address := range readYAMLPath[[]socketAddress](t, text, path) {
			addresses = append(addresses, address.String())
		}
		return addresses
	}
	return envoyConfig{
		listenAddress: readYAMLPath[socketAddress](t, text, "listeners[0].address.socket_address").String(),
		backend:       endpoints("clusters[0]"),
		nodes:         endpoints("clusters[1]"),
		caFile:        readYAMLPath[string](t, text, validation+".trusted_ca.filename"),
		serverName:    readYAMLPath[string](t, text, validation+".match_typed_subject_alt_names[0].matcher.exact"),
		removedHeaders: readYAMLPath[[]string](t, text,
			manager+".early_header_mutation_extensions[0].typed_config.mutations[*].remove"),
		authz:     readYAMLPath[extAuthz](t, text, manager+".http_filters[0].typed_config"),
		logPath:   readYAMLPath[string](t, text, log+".path"),
		logFormat: readYAMLPath[map[string]string](t, text, log+".log_format.json_format"),

		manager:        readYAMLPath[connectionManager](t, text, manager),
		backendCluster: readYAMLPath[envoyCluster](t, text, "clusters[0]"),
		gateCluster:    readYAMLPath[envoyCluster](t, text, "clusters[1]"),
	}
}

func readYAMLPath[T any](t testing.TB, text, relativePath string) (value T) {
	t.Helper()
	path, err := yaml.PathString("$.static_resources." + relativePath)
	requireNoError(t, err)
	node, err := path.ReadNode(strings.NewReader(text))
	if err == nil {
		err = yaml.NodeToValue(node, &value)
	}
	if err != nil {
		t.Fatalf("envoy.yaml, at %s: %v", relativePath, err)
	}
	return value
}
