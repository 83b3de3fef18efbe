package console

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const (
	viewerToken = "the-viewer-token"
	// markup injects an element, or escapes from an attribute or a query, unless the console escapes it.
	markup     = `"><img id=injected src=x>&a=#b+%41`
	policyText = `version: 1 # ` + markup + `
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000, refill: 1/24h}
`
)

type session struct {
	*browser
	cluster *localcluster.Cluster
	// node serves the page. It starts as a follower.
	node       *localcluster.Node
	adminToken string
}

func (s *session) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) waitForLeader() *localcluster.Node {
	leader, err := s.cluster.WaitForLeader(clustertest.NewContext(s.t))
	s.requireNoError(err)
	return leader
}

// sendRequests sends requestCount requests and returns how many passed.
func (s *session) sendRequests(requestCount int, tenant, principal string, cost int64) (passCount int) {
	requests := slices.Repeat([]api.ConsumeRequest{{TenantID: tenant, PrincipalID: principal, CostUnits: cost}},
		requestCount)
	return clustertest.DecideRequests(s.t, s.cluster, requests...)
}

// The steps share one browser and one cluster, because starting them takes longer than all the steps.
func TestConsole(t *testing.T) {
	program := findChromium(t)
	s := &session{cluster: clustertest.Start(t, localcluster.Options{}), browser: openBrowser(t, program)}
	leader := s.waitForLeader()
	nodes := s.cluster.Nodes()
	s.node = nodes[slices.IndexFunc(nodes, func(n *localcluster.Node) bool { return n != leader })]
	var err error
	s.adminToken, err = s.cluster.Directory().ReadAdminToken()
	s.requireNoError(err)

	s.checkSignInByLink()
	s.checkTrafficAndBalances()
	s.checkAddAndLiftRestriction()
	s.checkDarkThemeAndNarrowViewport()
	s.checkViewerIsReadOnly()
	s.checkOutageDisplay()
	s.checkNoErrorsOrLeaks()
}

func (s *session) checkSignInByLink() {
	s.runSteps(chromedp.Navigate(s.node.URL + "/ui#token=" + s.adminToken))
	s.waitForText("#health", "No policy")
	s.waitUntilTrue(fmt.Sprintf("location.href === %q", s.node.URL+api.PathConsole))
	s.waitUntilTrue(`document.querySelectorAll(".node").length === 3`)
	// On a slow machine the leader may change during the wait.
	s.waitUntilGeneratedTrue(func() string {
		return fmt.Sprintf(`document.querySelector(".node.leader h3").textContent === %q`, s.waitForLeader().Name)
	})
	s.waitForText("#policy", "no policy yet")
	s.waitForText("#denied", "Nobody was denied")
	s.waitForText("#outcomes", "No requests")
	s.saveScreenshot("empty")
	s.requireNoError(s.cluster.ApplyPolicy(clustertest.NewContext(s.t), []byte(policyText)))
	s.waitForText("#policy", "version: 1 # "+markup, "capacity: 1000")
	s.waitForText("#health", "Healthy")
}

func (s *session) checkTrafficAndBalances() {
	s.sendRequests(40, markup, markup, 300)
	s.sendRequests(5, "acme", "", 1000)
	s.sendRequests(9, "acme", strings.Repeat("long", 64), 1000)
	s.waitForText("#denied tbody tr:first-child", markup, "base")
	s.waitForText("#denied tbody tr", "anonymous callers", "acme")
	for _, line := range []string{"#outcomes .line.pass", "#outcomes .line.fail", "#latency .p99:is(circle, path)"} {
		s.waitForText(line)
	}
	s.pressKeys("#outcomes svg", kb.ArrowLeft)
	s.waitUntilTrue(`/^\d\d:\d\d:\d\d$/.test(document.querySelector("#outcomes .moment").textContent)`)

	s.pressKeys("#denied button", kb.Enter)
	s.waitForText("#balances", markup, "free", "base", "100 of 1,000")
	s.waitUntilTrue(`!document.getElementById("injected")`)
	s.saveScreenshot("traffic")
}

func (s *session) checkAddAndLiftRestriction() {
	s.waitForText("#rules", "No restriction")
	s.pressKeys("#add-restriction", kb.Enter)
	// The form's prefilled example must be valid without edits.
	s.pressKeys("#duration", kb.Enter)
	s.waitForText("#rules .rule", "slow-down", "throttle", "ends in", "admin")
	if passCount := s.sendRequests(30, "demo", "bob", 1); passCount == 30 {
		s.t.Error("the restriction denies nothing")
	}
	s.waitForText("#denied tbody tr", "bob", "slow-down")

	s.clickElement("#add-restriction")
	s.fillInput("#rule", "name: typo\nmach: {}")
	s.clickElement("#add-form .primary")
	s.waitForText("#add-form [role=alert]", "mach")
	s.saveScreenshot("rejected")
	s.pressKeys("#rule", kb.Escape)

	s.clickElement("#rules button")
	s.waitForText("#lift-dialog", "slow-down")
	s.clickElement("#lift-form .primary")
	s.waitForText("#rules", "No restriction")
	if passCount := s.sendRequests(30, "demo", "bob", 1); passCount != 30 {
		s.t.Errorf("%d of 30 pass after the lift", passCount)
	}
}

func (s *session) checkDarkThemeAndNarrowViewport() {
	const background = "getComputedStyle(document.body).backgroundColor"
	s.waitUntilTrue("window.before = " + background)
	s.clickElement("#theme")
	s.waitUntilTrue("window.before !== " + background)
	s.saveScreenshot("dark")
	s.resizeViewport(360, 740)
	s.waitUntilTrue("innerWidth === 360 && document.documentElement.scrollWidth <= 360")
	s.saveScreenshot("narrow")
	s.resizeViewport(1360, 900)
	s.clickElement("#theme")
}

func (s *session) checkViewerIsReadOnly() {
	admin := s.cluster.AdminClient()
	_, err := admin.SetToken(clustertest.NewContext(s.t),
		api.Token{Name: "oncall", Role: api.TokenViewer, SHA256: []string{fsm.ComputeDigest(viewerToken).String()}})
	s.requireNoError(err)
	gatewayToken, err := s.cluster.Directory().ReadGatewayToken()
	s.requireNoError(err)
	signIn := func(token string) {
		s.waitForText("#sign-in")
		s.fillInput("#token", token)
		s.pressKeys("#token", kb.Enter)
	}
	s.clickElement("#sign-out")
	signIn("wrong")
	s.waitForText("#sign-in-error", "does not recognize")
	s.saveScreenshot("sign-in")
	signIn(gatewayToken)
	s.waitForText("#sign-in-error", "viewer or admin")
	signIn(viewerToken)
	s.waitForText("#rules", "needs an admin token")
	s.waitForText("#policy", "capacity: 1000")
	s.waitUntilTrue(`!document.getElementById("add-restriction").checkVisibility()`)

	_, err = admin.RevokeToken(clustertest.NewContext(s.t), "oncall")
	s.requireNoError(err)
	s.waitForText("#sign-in-error", "no longer valid")
	signIn(s.adminToken)
	s.waitForText("#health", "Healthy")
}

func (s *session) checkOutageDisplay() {
	others := slices.DeleteFunc(slices.Clone(s.cluster.Nodes()), func(n *localcluster.Node) bool { return n == s.node })
	s.requireNoError(others[0].Kill())
	s.waitForText("#health", "2 of 3 nodes ready")
	s.waitForText(".node", others[0].Name, "unreachable")
	s.waitForText("#traffic-note", others[0].Name)
	s.requireNoError(others[1].Kill())
	s.waitForText("#health", "No leader")
	s.saveScreenshot("no-quorum")
	s.requireNoError(s.node.Kill())
	s.waitForText("#connection", "does not respond")
	s.saveScreenshot("disconnected")
}

func (s *session) checkNoErrorsOrLeaks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.consoleErrors) > 0 || len(s.urls) == 0 {
		s.t.Errorf("after %d requests the browser logged the errors %q", len(s.urls), s.consoleErrors)
	}
	for _, url := range s.urls {
		if !strings.HasPrefix(url, s.node.URL+"/") || strings.Contains(url, s.adminToken) {
			s.t.Errorf("the page requested %s", url)
		}
	}
	log, err := os.ReadFile(s.node.LogPath)
	if s.requireNoError(err); strings.Contains(string(log), s.adminToken) {
		s.t.Error("the token is in the node's log")
	}
}
