package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// testDocumentedClientExamples extracts and runs the client code blocks of docs/how-to/call-the-api.md.
func testDocumentedClientExamples(t *testing.T, c *cluster) {
	manual, err := os.ReadFile("../docs/how-to/call-the-api.md")
	requireNoError(t, err)
	unavailableURL := startUnavailableNode(t)
	for _, caller := range []struct{ language, program, file string }{
		{"python", "python3", "caller.py"}, {"js", "node", "caller.mjs"},
	} {
		t.Run(caller.language, func(t *testing.T) {
			if _, err := exec.LookPath(caller.program); err != nil {
				t.Skipf("%s is not installed", caller.program)
			}
			_, code, _ := strings.Cut(string(manual), "```"+caller.language+"\n")
			code, _, _ = strings.Cut(code, "```")
			tenant, path := caller.language, filepath.Join(t.TempDir(), caller.file)
			code = strings.NewReplacer(`"acme"`, `"`+tenant+`"`, `"alice"`, `"u"`).Replace(code)
			requireNoError(t, os.WriteFile(path, []byte(code), 0o600))
			run := func(token string) commandResult {
				cmd := exec.CommandContext(clustertest.NewContext(t), caller.program, path)
				urls := []string{unavailableURL + "/broken", unavailableURL, c.Node("n1").URL, c.Node("n2").URL}
				cmd.Env = append(os.Environ(),
					"no_proxy=*", "QUORUMGATE_TOKEN="+token, "QUORUMGATE_URLS="+strings.Join(urls, ","))
				output, err := cmd.CombinedOutput()
				return commandResult{stdout: string(output), succeeded: err == nil}
			}
			run(c.gatewayToken).expectOutput(t, true, "allowed; 95 left")
			c.consumeUnits(t, c.Node("n1"), tenant, 95).expectVerdict(t, 200, 0)
			run(c.gatewayToken).expectOutput(t, true, "denied; retry in")
			run("wrong").expectOutput(t, false, "one of this cluster's API tokens")
		})
	}
}

// startUnavailableNode starts a server that responds with 503, and aborts the connection for paths under /broken.
func startUnavailableNode(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/broken") {
			panic(http.ErrAbortHandler)
		}
		http.Error(w, `{"status":503,"outcome":"ERROR","detail":"no quorum"}`, http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
