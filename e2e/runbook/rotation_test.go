package runbook

import (
	"crypto/tls"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// timeoutFlag gives a rotation step the same timeout as the other waits.
var timeoutFlag = "--timeout=" + clustertest.WaitTimeout.String()

func TestInstallAndRotateEverything(t *testing.T) {
	t.Parallel()
	s := newDeployment(t)
	s.runCommand(append([]string{"init"}, reserveNodeFlags(t, "n1", "n2", "n3")...)...)
	// Loopback addresses use TLS only if it is configured explicitly.
	for _, file := range []string{"cluster.yaml", "n1/config.yaml", "n2/config.yaml", "n3/config.yaml"} {
		text := strings.ReplaceAll(string(readFile(t, s.path(file))), "http:", "https:")
		requireNoError(t, os.WriteFile(s.path(file), []byte(text), 0o600))
	}
	// n3 simulates a separate host, which has only the files that are copied to it.
	host := t.TempDir()
	s.prepareCluster(localcluster.Options{ServeFlags: []string{"--api-tls"}})
	copyToHost := func(files ...string) {
		for _, file := range files {
			copyFile(t, s.path("n3", file), host+"/"+file)
		}
	}
	copyToHost("ca.pem", "node.pem", "node.key", "gossip.key")
	requireNoError(t, s.Node("n3").Start("--ca-file", host+"/ca.pem", "--cert-file", host+"/node.pem",
		"--key-file", host+"/node.key", "--gossip-key-file", host+"/gossip.key"))
	requireNoError(t, s.StartAll(clustertest.NewContext(t)))
	s.runCommand("policy", "apply", writeFile(t, buildPolicy(1)))
	l := startLoad(t, s.newClient("gateway"))

	rotateTokens(s, l)
	rotatePolicyKey(s)
	renewCertificates(s, copyToHost)
	removed := joinAndRemove(s)
	rotateGossipKey(s, copyToHost)
	rotateCA(s, l, copyToHost)
	s.waitForLog(removed, "rejected ")
	waitUntil(t, "the removed node is disconnected", func() bool { return len(s.fetchStatus().Nodes) == 3 })
	l.stopAndVerify()
}

func expectProblem(t *testing.T, err error, problemType string) {
	t.Helper()
	if problem, ok := errors.AsType[*client.ProblemError](err); !ok || problem.Type != problemType {
		t.Errorf("expected the problem %s, actual %v", problemType, err)
	}
}

func rotateTokens(s *deployment, l *backgroundLoad) {
	t := s.t
	s.runCommand("token", "add", "watcher", "--role", "viewer")
	s.expectCommandError("already a token named", "token", "add", "watcher")
	s.expectCommandError("letters, digits", "token", "add", "../x")
	watcher := s.newClient("watcher")
	_, err := watcher.Policy(t.Context())
	requireNoError(t, err)
	_, err = watcher.Consume(t.Context(), newRequest("other", 1))
	expectProblem(t, err, api.ProblemForbidden)
	s.runCommand("token", "revoke", "watcher")
	waitUntil(t, "the revoked token reads nothing", func() bool {
		_, err = watcher.Policy(t.Context())
		return err != nil
	})
	expectProblem(t, err, api.ProblemUnauthenticated)
	s.expectCommandError("no token named", "token", "rotate", "watcher")
	s.expectCommandError("commands use with this cluster directory", "token", "revoke", "admin")

	old := s.newClient("gateway")
	s.runCommand("token", "rotate", "gateway")
	l.waitForProgress()
	l.switchClient(s.newClient("gateway"))
	s.runCommand("token", "rotate", "gateway", "--finish")
	_, err = old.Consume(t.Context(), newRequest("other", 1))
	expectProblem(t, err, api.ProblemUnauthenticated)

	s.runCommand("token", "rotate", "admin")
	s.runCommand("token", "rotate", "admin", "--finish")
	tokens := runJSON[api.Tokens](s, "token", "list").Tokens
	if len(tokens) != 2 || len(tokens[0].SHA256) != 1 || len(tokens[1].SHA256) != 1 {
		t.Errorf("the tokens are %+v", tokens)
	}
}

func rotatePolicyKey(s *deployment) {
	t := s.t
	oldKey := writeFile(t, readFile(t, s.path("policy.key")))
	oldPublic := writeFile(t, readFile(t, s.path("policy.pub")))
	signedBefore := writeFile(t, []byte(s.runCommand("policy", "sign", writeFile(t, buildPolicy(2)))))
	s.runCommand("rotate", "policy-key")
	s.runCommand("policy", "show")
	s.expectCommandError("key", "policy", "apply", signedBefore)
	s.expectCommandError("not signed", "rotate", "policy-key", "--key", oldKey, "--to", oldPublic)
	s.runCommand("policy", "apply", writeFile(t, buildPolicy(3)))
	// Rotate back to a key that is not in the cluster directory.
	s.runCommand("rotate", "policy-key", "--to", oldPublic)
	s.expectCommandError("key", "policy", "apply", writeFile(t, buildPolicy(4)))
	s.runCommand("policy", "apply",
		writeFile(t, []byte(s.runCommand("policy", "sign", "--key", oldKey, writeFile(t, buildPolicy(4))))))
}

func renewCertificates(s *deployment, copyToHost func(...string)) {
	t := s.t
	s.runCommand("rotate", "certs", "--api-host", "gate.example.com")
	// With only the certificate copied, the node keeps the old pair and reports a warning.
	copyToHost("node.pem")
	waitUntil(t, "status warns", func() bool { return strings.Contains(s.runCommand("status"), "not a pair") })
	copyToHost("node.key")
	s.runCommand("rotate", "check", timeoutFlag)
	ca, err := s.Directory().ReadCAPool()
	requireNoError(t, err)
	api, err := url.Parse(s.Node("n3").URL)
	requireNoError(t, err)
	conn, err := tls.Dial("tcp", api.Host, &tls.Config{RootCAs: ca, ServerName: "gate.example.com"})
	requireNoError(t, err)
	conn.Close()
}

// joinAndRemove adds a node, removes it from the cluster, and returns it still running.
func joinAndRemove(s *deployment) *localcluster.Node {
	node, err := s.AddNode("n4")
	requireNoError(s.t, err)
	for _, file := range []string{"cluster.yaml", "n4/config.yaml"} {
		text := strings.ReplaceAll(string(readFile(s.t, s.path(file))), "http:", "https:")
		requireNoError(s.t, os.WriteFile(s.path(file), []byte(text), 0o600))
	}
	requireNoError(s.t, node.Start())
	s.runCommand("member", "add", "n4")
	s.runCommand("member", "remove", "n4")
	return node
}

func rotateGossipKey(s *deployment, copyToHost func(...string)) {
	before := s.fetchStatus().Nodes[0].Keys.GossipKeys[0]
	s.expectCommandError("no rotation has begun", "rotate", "gossip-key", "switch")
	for _, step := range []string{"begin", "switch", "finish"} {
		s.runCommand("rotate", "gossip-key", step, timeoutFlag)
		copyToHost("gossip.key")
	}
	for name, keys := range runJSON[map[string]api.NodeKeys](s, "rotate", "check", timeoutFlag) {
		if len(keys.GossipKeys) != 1 || keys.GossipKeys[0] == before {
			s.t.Errorf("%s has the gossip keys %v, and had %s", name, keys.GossipKeys, before)
		}
	}
}

func rotateCA(s *deployment, l *backgroundLoad, copyToHost func(...string)) {
	before := s.fetchStatus().Nodes[0].Keys.Issuer
	s.runCommand("rotate", "ca", "begin")
	s.expectCommandError("n3 is not using the ca.pem", "rotate", "ca", "switch", "--timeout=1ms")
	copyToHost("ca.pem")
	l.switchClient(s.newClient("gateway"))
	s.runCommand("rotate", "ca", "switch", timeoutFlag)
	copyToHost("node.pem", "node.key")
	s.runCommand("rotate", "ca", "finish", timeoutFlag)
	copyToHost("ca.pem")
	l.switchClient(s.newClient("gateway"))
	for name, keys := range runJSON[map[string]api.NodeKeys](s, "rotate", "check", timeoutFlag) {
		if keys.Issuer == before || !slices.Equal(keys.TrustedCAs, []string{keys.Issuer}) {
			s.t.Errorf("%s has %+v, and had the issuer %s", name, keys, before)
		}
	}
}
