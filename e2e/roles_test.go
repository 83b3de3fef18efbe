package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

func formatTokenBody(role, secret string) string {
	return fmt.Sprintf(`{"role":%q,"sha256":[%q]}`, role, client.SecretSHA256(secret))
}

// testRoles reads the routes from the OpenAPI document, so that it covers new routes automatically.
func testRoles(t *testing.T, c *cluster) {
	node := c.Node("n2")
	// Each of these tokens has its role's name as its secret.
	roles := []string{api.TokenGateway, api.TokenDetector, api.TokenViewer}
	for _, role := range roles {
		c.callAsAdmin(t, c.Node("n1"), "PUT /v1/tokens/a-"+role, formatTokenBody(role, role)).expectStatus(t, 200)
	}
	for path, item := range c.contract.document.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + strings.NewReplacer("{", "", "}", "").Replace(path)
			if strings.HasPrefix(path, api.PathGate) || path == api.PathNewRequestID {
				continue // These take their token in the Quorumgate-Token header.
			}
			if path == api.PathHealth || path == api.PathReady || strings.HasPrefix(path+"/", api.PathConsole) {
				if r := c.callAPI(t, node, "", route, ""); r.Status == 401 || r.Status == 403 {
					t.Errorf("%s requires a token", route)
				}
				continue
			}
			for _, role := range roles {
				allowed := operation.Security == nil ||
					slices.ContainsFunc(*operation.Security, func(schemes openapi3.SecurityRequirement) bool {
						return schemes[role+"Token"] != nil
					})
				if r := c.callAPI(t, node, role, route, "{}"); r.Status == 401 || allowed == (r.Status == 403) {
					t.Errorf("%s as %s: actual %d %.200s; allowed: %v", route, role, r.Status, r.body, allowed)
				}
			}
			for _, token := range []string{"", c.adminToken + "x"} {
				r := c.callAPI(t, node, token, route, "{}")
				r.expectProblem(t, 401, api.ProblemUnauthenticated)
				if r.header.Get("WWW-Authenticate") == "" || strings.Contains(r.body, c.adminToken) {
					t.Errorf("%s: actual %v %s", route, r.header, r.body)
				}
			}
		}
	}
	c.callAPI(t, node, c.gatewayToken, "GET /v1/status?digest=true", "").expectProblem(t, 403, "admin")
	c.callAsAdmin(t, node, "POST /v1/consume", formatRequest("roles", "u", "r", 1)).expectVerdict(t, 200, 99)

	c.callAsAdmin(t, c.Node("n1"), "DELETE /v1/tokens/a-gateway", "").expectStatus(t, 200)
	for _, node := range c.Nodes() {
		c.callAPI(t, node, api.TokenGateway, "POST /v1/consume", formatRequest("roles", "u", "late", 1)).
			expectStatus(t, 401)
	}
}
