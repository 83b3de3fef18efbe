package gatewaytest

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const nginxMain = `daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    include quorumgate.conf;
}
`

const caddyGlobals = "{\n\tadmin off\n\tauto_https off\n}\n"

func (g *Gateway) startNginx(t testing.TB, options Options) {
	g.writeConfigFile(t, "quorumgate.conf", options.renderConfig(t, "nginx/quorumgate.conf", "nginx/edge.conf"))
	g.startProcess(t, g.isListening, "nginx", "-e", "stderr", "-p", g.dir, "-c",
		g.writeConfigFile(t, "nginx.conf", nginxMain))
}

func (g *Gateway) startCaddy(t testing.TB, options Options) {
	path := g.writeConfigFile(t, "Caddyfile",
		caddyGlobals+options.renderConfig(t, "caddy/Caddyfile", "caddy/edge.caddy"))
	g.startProcess(t, g.isListening, "caddy", "run", "--config", path)
}

func (g *Gateway) startTraefik(t testing.TB) {
	g.writeConfigFile(t, "quorumgate.yaml", ReadFile(t, "traefik/quorumgate.yaml"))
	g.startProcess(t, g.hasRoutes, "traefik", "--configFile",
		g.writeConfigFile(t, "traefik.yaml", ReadFile(t, "traefik/traefik.yaml")))
}

var stripSignalsSection = regexp.MustCompile(`(?m)^\s*# Strip an edge's signals.*\n(.+\n)+`)

// renderConfig applies the edits that the comments in a gateway's file describe.
func (o Options) renderConfig(t testing.TB, file, edgeFile string) string {
	text := ReadFile(t, file)
	if o.EdgeSecret != "" {
		text = stripSignalsSection.ReplaceAllLiteralString(text,
			strings.ReplaceAll(ReadFile(t, edgeFile), "EDGE_SECRET", o.EdgeSecret))
	}
	return appendToLastBlock(text, o.Extra)
}

func appendToLastBlock(text, extra string) string {
	return strings.TrimSuffix(strings.TrimSpace(text), "}") + extra + "\n}\n"
}

func (g *Gateway) isListening() bool {
	conn, err := net.Dial("tcp", g.address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// hasRoutes reports whether Traefik has loaded its routes. Until then it responds with 404.
func (g *Gateway) hasRoutes() bool {
	response, err := (&http.Client{Timeout: clustertest.WaitTimeout}).Get(g.URL)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode != http.StatusNotFound
}

func (g *Gateway) startProcess(t testing.TB, ready func() bool, program string, args ...string) {
	t.Helper()
	output, err := os.Create(filepath.Join(g.dir, "output.log"))
	requireNoError(t, err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	// With only HOME set, the process uses no proxy and writes only to its own directory.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = g.dir, []string{"HOME=" + g.dir}, output, output
	requireNoError(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The output log has the reason for the exit.
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have exited.
		<-exited
		if text, err := os.ReadFile(output.Name()); err == nil && t.Failed() {
			t.Logf("the output of %s ends:\n%s", program, text[max(0, len(text)-3000):])
		}
	})
	clustertest.WaitUntil(t, program+" serves", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s exited", program)
		default:
		}
		return ready()
	})
}
