package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

func testBadRequests(t *testing.T, c *cluster) {
	validInput := formatRequest("bad", "u", "r", 5)
	replaceInRequest := func(old, replacement string) string { return strings.Replace(validInput, old, replacement, 1) }
	cases := map[string]string{
		"":                                  "malformed JSON",
		"tenant_id=bad":                     "malformed JSON",
		validInput[:len(validInput)-1]:      "malformed JSON",
		validInput + validInput:             "malformed JSON",
		strings.Repeat("[", 20_000):         "malformed JSON",
		"[" + validInput + "]":              "must be a JSON object",
		replaceInRequest("}", `,"cost":1}`): `unknown field "cost"`,
		replaceInRequest("cost_units", "COST_UNITS"):                     `unknown field "COST_UNITS"`,
		replaceInRequest("}", `,"cost_units":1}`):                        `repeated field "cost_units"`,
		replaceInRequest("}", `,"cost\u005funits":1}`):                   `repeated field "cost_units"`,
		replaceInRequest(`"tenant_id":"bad",`, ""):                       "tenant_id is required",
		replaceInRequest(`"request_id":"r",`, ""):                        "request_id is required",
		replaceInRequest(`"u"`, `""`):                                    "principal_id",
		replaceInRequest(`"u"`, "42"):                                    "principal_id",
		replaceInRequest(`"u"`, `"u\u0000"`):                             "principal_id",
		replaceInRequest(`"u"`, `"\ud800"`):                              "principal_id",
		replaceInRequest(`"u"`, "\"\xff\""):                              "principal_id",
		replaceInRequest(`"cost_units":5`, `"route":"no"`):               `route "no"`,
		replaceInRequest("bad", strings.Repeat("x", 257)):                "tenant_id",
		replaceInRequest("}", `,"authentication_receipt_sha256":"abc"}`): "authentication_receipt_sha256",
	}
	for _, cost := range []string{
		"0", "-0", "-1", "0.5", "1.0", "1e2", `"5"`, "null", "true", "9007199254741", "18446744073709551621", "1e400",
	} {
		cases[replaceInRequest(":5", ":"+cost)] = "cost_units"
	}
	for _, node := range c.Nodes() {
		for body, cause := range cases {
			c.callConsume(t, node, body).expectProblem(t, 400, cause)
		}
		c.callConsume(t, node, replaceInRequest(":5", ":101")).
			expectProblem(t, 422, `cost_units can never fit: limit "base"`)
	}
	// Neither the allowance nor the request id has been used.
	r := c.callConsume(t, c.Node("n1"), validInput)
	if r.expectVerdict(t, 200, 95); r.Replayed {
		t.Error("a rejected request was stored for replay")
	}
}

func testBadAdminCalls(t *testing.T, c *cluster) {
	key := `{"id":"k","tenant_id":"badmin","principal_id":"u","secret_sha256":"` + strings.Repeat("ab", 32) + `"}`
	for _, call := range []struct {
		route, body string
		status      int
		cause       string
	}{
		{"PUT /v1/entitlements", `{"tenant_id":"badmin","principal_id":"","tier":"pro"}`, 400, "principal_id"},
		{"PUT /v1/entitlements", `{"tenant_id":"badmin","principal":"u","tier":"pro"}`,
			400, `unknown field "principal"`},
		{"PUT /v1/entitlements", `{"tenant_id":"badmin","tier":"free","tier":"pro"}`, 400, `repeated field "tier"`},
		{"PUT /v1/entitlements", `{"tenant_id":"badmin","tier":"gold"}`, 422, `no tier "gold"`},
		{"PUT /v1/keys", `{"keys":[]}`, 400, "keys"},
		{"PUT /v1/keys", `{"keys":[` + key + `,{"secret":"s"}]}`, 400, `unknown field "keys/1/secret"`},
		{"PUT /v1/keys", `{"keys":[` + key + `,` + strings.Replace(key, "abab", "", 1) + `]}`,
			400, "keys/1/secret_sha256"},
		{"PUT /v1/keys", `{"keys":[` + key + `,` + strings.Replace(key, `"k"`, `"k2"`, 1) + `]}`, 422, "same secret"},
		{"GET /v1/keys?tenant=badmin", "", 400, `unknown parameter "tenant"`},
		{"GET /v1/keys?tenant_id=", "", 400, "tenant_id"},
		{"GET /v1/keys?limit=0", "", 400, "limit"},
		{"DELETE /v1/keys/k", "", 404, "no key"},
		{"GET /v1/consume", "", 405, "POST"},
		{"GET /v1/nothing", "", 404, "no such path"},
	} {
		c.callAsAdmin(t, c.Node("n2"), call.route, call.body).expectProblem(t, call.status, call.cause)
	}
	c.consumeUnits(t, c.Node("n3"), "badmin", 1).expectVerdict(t, 200, 99)
}

// sendPartialRequest opens a connection and sends the start of a /v1/consume request: the fixed headers, framing, and
// bodyPrefix.
func (c *cluster) sendPartialRequest(t *testing.T, framing, bodyPrefix string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.Node("n1").URL, "http://"))
	requireNoError(t, err)
	t.Cleanup(func() { conn.Close() })
	requireNoError(t, conn.SetDeadline(time.Now().Add(clustertest.WaitTimeout)))
	_, err = fmt.Fprintf(conn, "POST /v1/consume HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n%s%s",
		c.gatewayToken, framing, bodyPrefix)
	requireNoError(t, err)
	return conn
}

func readResponseFromConnection(t *testing.T, conn net.Conn) apiResponse {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	requireNoError(t, err)
	defer response.Body.Close()
	return readResponse(t, response)
}

func testOversizedBodies(t *testing.T, c *cluster) {
	// The body is never sent, which proves that the server responds without reading it.
	declaredLength := c.sendPartialRequest(t, fmt.Sprintf("Content-Length: %d\r\n\r\n", api.MaxBodyBytes+1), "")
	readResponseFromConnection(t, declaredLength).expectProblem(t, 413, fmt.Sprint(api.MaxBodyBytes))

	padded := formatRequest("large", "u", "r", 5) + strings.Repeat(" ", api.MaxBodyBytes)
	chunked := c.sendPartialRequest(t, "Transfer-Encoding: chunked\r\n\r\n",
		fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(padded), padded))
	readResponseFromConnection(t, chunked).expectProblem(t, 413, fmt.Sprint(api.MaxBodyBytes))
	c.consumeUnits(t, c.Node("n1"), "large", 1).expectVerdict(t, 200, 99)
}

func testSlowSenders(t *testing.T, c *cluster) {
	// The first two connections send a complete JSON value, but fewer bytes than Content-Length.
	body := formatRequest("slow", "u", "r", 5)
	stalledConnection := c.sendPartialRequest(t, "Content-Length: 10000\r\n\r\n", body)
	slowConnection := c.sendPartialRequest(t, "Content-Length: 10000\r\n\r\n", body)
	incompleteHeader := c.sendPartialRequest(t, "", "")
	go func() {
		for err := error(nil); err == nil; time.Sleep(300 * time.Millisecond) {
			_, err = io.WriteString(slowConnection, " ")
		}
	}()
	c.consumeUnits(t, c.Node("n1"), "slow", 1).expectVerdict(t, 200, 99)
	readResponseFromConnection(t, slowConnection).expectProblem(t, 408, "did not arrive")
	readResponseFromConnection(t, stalledConnection).expectProblem(t, 408, "did not arrive")
	if _, err := io.ReadAll(incompleteHeader); err != nil {
		t.Errorf("a connection with an incomplete header was not closed: %v", err)
	}
	c.consumeUnits(t, c.Node("n1"), "slow", 1).expectVerdict(t, 200, 98)
}
