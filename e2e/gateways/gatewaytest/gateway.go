package gatewaytest

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/ops/gateways"
)

// Kind is the name of a gateway, of its directory in ops/gateways, and of its executable.
type Kind string

// The supported gateways. Envoy is emulated from its configuration file.
const (
	Nginx   Kind = "nginx"
	Caddy   Kind = "caddy"
	Traefik Kind = "traefik"
	Envoy   Kind = "envoy"
)

func (k Kind) requireInstalled(t testing.TB) {
	t.Helper()
	switch _, err := exec.LookPath(string(k)); {
	case err == nil || k == Envoy:
	case os.Getenv("CI") == "true":
		t.Fatal(err)
	default:
		t.Skipf("%s is not on PATH", k)
	}
}

// Options configures a gateway and its upstreams.
type Options struct {
	// Cluster is from StartCluster.
	Cluster *localcluster.Cluster
	// Backend and, if Extra needs it, Application are a host and port each.
	Backend, Application string
	// Extra is appended to nginx's server block or Caddy's site block. In it, 127.0.0.1:8000 is replaced by Backend
	// and 127.0.0.1:8001 by Application.
	Extra string
	// Token and CAFile are the cluster's own by default.
	Token, CAFile string
	// EdgeSecret, if set, puts nginx or Caddy behind an edge that sends it.
	EdgeSecret string
}

// Gateway is a running gateway.
type Gateway struct {
	URL string
	// AccessLog is the path of the access log. Each line is written just after its response.
	AccessLog string

	dir, address string
	replacer     *strings.Replacer
}

// ReadFile returns a file of ops/gateways.
func ReadFile(t testing.TB, name string) string {
	t.Helper()
	text, err := gateways.Files.ReadFile(name)
	requireNoError(t, err)
	return string(text)
}

// Start runs a gateway and waits until it serves.
func Start(t testing.TB, kind Kind, options Options) *Gateway {
	t.Helper()
	kind.requireInstalled(t)
	g := newGateway(t, kind, options)
	switch kind {
	case Nginx:
		g.startNginx(t, options)
	case Caddy:
		g.startCaddy(t, options)
	case Traefik:
		g.startTraefik(t)
	case Envoy:
		g.startEnvoy(t)
	}
	return g
}

func newGateway(t testing.TB, kind Kind, options Options) *Gateway {
	token, err := options.Cluster.Directory().ReadGatewayToken()
	requireNoError(t, err)
	port, lock, err := localcluster.ReservePorts()
	requireNoError(t, err)
	t.Cleanup(func() { lock.Close() })
	g := &Gateway{dir: t.TempDir(), address: fmt.Sprintf("127.0.0.1:%d", port)}
	g.URL, g.AccessLog = "http://"+g.address, filepath.Join(g.dir, "access.log")
	pairs := []string{
		"GATEWAY_TOKEN", cmp.Or(options.Token, token),
		"/etc/quorumgate/ca.pem", cmp.Or(options.CAFile, filepath.Join(options.Cluster.Dir(), "ca.pem")),
		"/var/log/" + string(kind) + "/quorumgate.log", g.AccessLog,
		"/etc/traefik", g.dir,
		"http://:8080", fmt.Sprintf("http://:%d", port),
	}
	replaceAddress := func(from, to string) {
		pairs = append(pairs, from, to, formatEnvoyAddress(from), formatEnvoyAddress(to))
	}
	replaceAddress("127.0.0.1:8080", g.address)
	replaceAddress("127.0.0.1:7400", fmt.Sprintf("127.0.0.1:%d", port+1))
	replaceAddress("127.0.0.1:8000", options.Backend)
	replaceAddress("127.0.0.1:8001", options.Application)
	for i, node := range options.Cluster.Nodes() {
		replaceAddress(fmt.Sprintf("192.0.2.%d:7410", i+1), strings.TrimPrefix(node.URL, "https://"))
	}
	g.replacer = strings.NewReplacer(pairs...)
	return g
}

func formatEnvoyAddress(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return host + ", port_value: " + port
}

// exampleAddressPattern matches the addresses in the example files, which no test may call or listen on.
var exampleAddressPattern = regexp.MustCompile(`192\.0\.2\.\d+|(:|port_value: )(8080|800[01]|7400)\b`)

// writeConfigFile substitutes the test's addresses in text, writes it to the file name, and returns the path.
func (g *Gateway) writeConfigFile(t testing.TB, name, text string) string {
	t.Helper()
	text = g.replacer.Replace(text)
	if address := exampleAddressPattern.FindString(text); address != "" {
		t.Fatalf("%s still has the example's address %s", name, address)
	}
	path := filepath.Join(g.dir, name)
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
