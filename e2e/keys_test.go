package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

type commandResult struct {
	stdout, stderr string
	succeeded      bool
}

func (c *cluster) runCommand(t *testing.T, stdin string, args ...string) commandResult {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(
		clustertest.NewContext(t),
		clustertest.BuildBinary(t),
		append(args, "--cluster", c.Dir())...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	return commandResult{stdout.String(), stderr.String(), err == nil}
}

func (r commandResult) expectOutput(t *testing.T, ok bool, text string) {
	t.Helper()
	if output := r.stdout + r.stderr; r.succeeded != ok || !strings.Contains(output, text) ||
		strings.Contains(output, "SECRET") {
		t.Errorf("actual %+v, expected success %v with %q and no secret", r, ok, text)
	}
}

// callChatGate calls the gate for an end client's request to /chat, which requires identity.
func (c *cluster) callChatGate(t *testing.T, node *localcluster.Node, secret string) apiResponse {
	t.Helper()
	return c.callAPI(t, node, secret, "GET /v1/gate", "", "Quorumgate-Token", c.gatewayToken,
		"X-Forwarded-Method", "POST", "X-Forwarded-Host", "api.example.com", "X-Forwarded-Uri", "/chat")
}

func testKeyCommands(t *testing.T, c *cluster) {
	created := c.runCommand(t, "", "key", "create", "keys", "u")
	secret := strings.TrimSpace(created.stdout)
	for _, node := range c.Nodes() {
		c.callChatGate(t, node, secret).expectStatus(t, 200)
	}
	c.consumeUnits(t, c.Node("n1"), "keys", 1).expectVerdict(t, 200, 100-3*7-1)

	var page api.KeyPage
	listed := c.runCommand(t, "", "key", "list", "--tenant", "keys", "--json")
	requireNoError(t, json.Unmarshal([]byte(listed.stdout), &page))
	if len(page.Keys) != 1 || !strings.Contains(created.stderr, page.Keys[0].ID) {
		t.Fatalf("created %+v, and listed %+v", created, listed)
	}
	c.runCommand(t, "", "key", "revoke", "SECRET").expectOutput(t, false, "no key with that id")
	c.runCommand(t, "", "key", "revoke", page.Keys[0].ID).expectOutput(t, true, "is revoked")
	for _, node := range c.Nodes() {
		c.callChatGate(t, node, secret).expectStatus(t, 401)
		log, err := os.ReadFile(node.LogPath)
		requireNoError(t, err)
		if strings.Contains(string(log)+listed.stdout, secret) {
			t.Errorf("the secret is in the list, or in the log of %s", node.Name)
		}
	}
}

func testKeyImport(t *testing.T, c *cluster) {
	const header = "\ufeffOur keys;;;;\r\nTenant;Principal;API Key;SHA-256;Key ID\r\n"
	digest := strings.ToUpper(client.SecretSHA256("SECRET-b"))
	validInput := header + "import;a;SECRET-a;;team/a\r\n;;;;\r\nimport;b;;" + digest + ";\r\n"
	for row, cause := range map[string]string{
		"import;c;;;":                   "line 6: there is neither",
		"import;c;;SECRET-c;":           "line 6: secret_sha256 must be 64 hex digits",
		"import;c;SECRET...c;;":         "line 6: secret is masked",
		"import;c;SECRET-c;;SECRET-c":   "line 6: id is the secret itself",
		"import;1.23E+15;SECRET-c;;":    "line 6: principal_id looks like a number",
		"import;c;SECRET-b;;":           "line 5, line 6: key",
		"import;c;SECRET-c;;team/a\r\n": `line 3, line 6: key id "team/a" is already used`,
	} {
		c.runCommand(t, validInput+row, "key", "import", "-").expectOutput(t, false, cause)
	}
	c.runCommand(t, "tenant,principal,key,revoked\nimport,a,SECRET,yes\n", "key", "import", "-").
		expectOutput(t, false, `unknown column "revoked"`)
	c.callChatGate(t, c.Node("n1"), "SECRET-a").expectStatus(t, 401)

	c.runCommand(t, validInput, "key", "import", "-").
		expectOutput(t, true, "added: 2. Already present: 0. Left revoked: 0.")
	c.runCommand(t, "", "key", "revoke", "team/a").expectOutput(t, true, "is revoked")
	c.runCommand(t, validInput, "key", "import", "-").
		expectOutput(t, true, "added: 0. Already present: 1. Left revoked: 1.")
	c.callChatGate(t, c.Node("n2"), "SECRET-a").expectStatus(t, 401)
	c.callChatGate(t, c.Node("n3"), "SECRET-b").expectStatus(t, 200)
}

func testKeyImportInParts(t *testing.T, c *cluster) {
	// Duplicates of one key fill the first part without loading the shared cluster.
	first := "tenant,principal,key\n" + strings.Repeat("parts,a,SECRET-p\n", client.MaxNewKeys)
	c.runCommand(t, first+"parts,b,SECRET-q", "key", "import", "-").expectOutput(t, false, "pass --in-parts")
	c.runCommand(t, first+"parts,b,", "key", "import", "-", "--in-parts").expectOutput(t, false, "nothing was imported")
	c.callChatGate(t, c.Node("n1"), "SECRET-p").expectStatus(t, 401)
	c.runCommand(t, first+"parts,b,SECRET-p", "key", "import", "-", "--in-parts").
		expectOutput(t, false, "only the keys above line 10002 were imported")
	c.runCommand(t, first+"parts,b,SECRET-q", "key", "import", "-", "--in-parts").
		expectOutput(t, true, "added: 1. Already present: 10000.")
}

func testKeyPages(t *testing.T, c *cluster) {
	var keys []client.NewKey
	var expected, actual []string
	for i := range 2*api.MaxKeysPerPage + 10 {
		id := fmt.Sprintf("page %04d&", i)
		keys = append(
			keys,
			client.NewKey{
				ID:           id,
				SecretSHA256: client.SecretSHA256(id),
				TenantID:     fmt.Sprint("pages", i%2),
				PrincipalID:  "u",
			},
		)
		if i%2 == 0 {
			expected = append(expected, id)
		}
	}
	_, err := c.AdminClient().AddKeys(clustertest.NewContext(t), keys)
	requireNoError(t, err)
	for key, err := range c.AdminClient().Keys(clustertest.NewContext(t), "pages0") {
		requireNoError(t, err)
		actual = append(actual, key.ID)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("listed %d keys, expected %d in order", len(actual), len(expected))
	}
	for i, node := range c.Nodes() {
		c.callAsAdmin(t, c.Nodes()[(i+1)%3], fmt.Sprintf("DELETE /v1/keys/page%%20%04d&", 2*i+1), "").
			expectStatus(t, 200)
		page := decodeResponse[api.KeyPage](t, c.callAsAdmin(t, node, "GET /v1/keys?tenant_id=pages1&limit=3", ""))
		if len(page.Keys) != 3 || page.Keys[i].RevokedAtMs == 0 || page.Next != "page 0007&" {
			t.Errorf("%s lists %+v", node.Name, page)
		}
	}
}
