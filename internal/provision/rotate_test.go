package provision

import (
	"crypto/x509"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/pki"
)

// While the operator copies files, some nodes have the files of one step and some have those of the next.
func TestEachRotationStepIsCompatibleWithPreviousStep(t *testing.T) {
	cluster := newClusterDirectory(t)
	_, before := loadNode(t, cluster, "n1")
	original := before.ComputeFingerprints()
	for _, step := range []RotationStep{StepBegin, StepBegin, StepSwitch, StepSwitch, StepFinish, StepFinish} {
		requireNoError(t, cluster.RotateCA(step))
		requireNoError(t, cluster.RotateGossipKey(step))
		_, after := loadNode(t, cluster, "n1")
		for _, pair := range [][2]*pki.Secrets{{before, after}, {after, before}} {
			options := x509.VerifyOptions{Roots: pair[1].CA, DNSName: "10.0.0.1"}
			if _, err := pair[0].Certificate.Leaf.Verify(options); err != nil {
				t.Errorf("%s: %v", step, err)
			}
			if !slices.Contains(pair[1].ComputeFingerprints().GossipKeys, pair[0].ComputeFingerprints().GossipKeys[0]) {
				t.Errorf("%s: a node cannot read another's gossip", step)
			}
		}
		before = after
	}
	if last := before.ComputeFingerprints(); slices.Contains(last.TrustedCAs, original.Issuer) ||
		slices.Contains(last.GossipKeys, original.GossipKeys[0]) {
		t.Errorf("from %+v to %+v", original, last)
	}
}

func TestOutOfOrderRotationStepChangesNothing(t *testing.T) {
	cluster := newClusterDirectory(t)
	requireNoError(t, cluster.SetMembershipState("n2", StateRemoved))
	removed := readTree(t, cluster.resolvePath("n2"))
	for _, rotate := range []func(RotationStep) error{cluster.RotateCA, cluster.RotateGossipKey} {
		assertRejected := func(step RotationStep, expected string) {
			before := readTree(t, cluster.Dir)
			if assertErrorContains(t, rotate(step), expected); !maps.Equal(before, readTree(t, cluster.Dir)) {
				t.Errorf("%s changed the directory", step)
			}
		}
		assertRejected(StepSwitch, "no rotation has begun")
		requireNoError(t, rotate(StepBegin))
		assertRejected(StepFinish, "not in use yet")
		requireNoError(t, rotate(StepSwitch))
		assertRejected(StepBegin, "not finished")
	}
	if !maps.Equal(removed, readTree(t, cluster.resolvePath("n2"))) {
		t.Error("a removed node was given new keys")
	}
}

func TestRenewCertificatesPreservesExtraHosts(t *testing.T) {
	cluster := newClusterDirectory(t)
	requireNoError(t, cluster.RenewCertificates([]string{"n1"}, []string{"added.example.com"}))
	requireNoError(t, cluster.RenewCertificates(nil, nil))
	_, secrets := loadNode(t, cluster, "n1")
	requireNoError(t, secrets.Certificate.Leaf.VerifyHostname("added.example.com"))
	assertErrorContains(t, cluster.RenewCertificates([]string{"n9"}, nil), "no node named")
}

func TestStageTokenReturnsSameSecretUntilCommitted(t *testing.T) {
	cluster := newClusterDirectory(t)
	firstDigest, err := cluster.StageToken("007")
	requireNoError(t, err)
	secondDigest, err := cluster.StageToken("007")
	requireNoError(t, err)
	requireNoError(t, cluster.CommitToken(config.Token{Name: "007", Role: "viewer", SHA256: secondDigest}))
	text, err := cluster.ReadToken("007")
	if requireNoError(t, err); firstDigest != secondDigest || HashToken(text) != firstDigest {
		t.Errorf("the digests are %s, %s and %s", firstDigest, secondDigest, HashToken(text))
	}
	requireNoError(t, cluster.DeleteToken("gateway"))
	requireNoError(t, cluster.AddNode(NodeSpec{Name: "n4", Address: "10.0.0.4:7410"}))
	node, _ := loadNode(t, cluster, "n4")
	if _, err := os.Stat(cluster.TokenPath("gateway")); err == nil || len(node.Tokens) != 2 ||
		node.Tokens[1].Name != "007" {
		t.Errorf("a new node starts with %v", node.Tokens)
	}
}
