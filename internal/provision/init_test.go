package provision

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/config"
)

const threeHosts = "n1=10.0.0.1:7410 n2=DB2.internal:7410 3=[fd00::3]:7410"

func TestNodeDirectoryIsSelfContainedAndExcludesOperatorSecrets(t *testing.T) {
	cluster := newClusterDirectory(t)
	if expected := []string{
		"https://10.0.0.1:7410",
		"https://db2.internal:7410",
		"https://[fd00::3]:7410",
	}; !slices.Equal(cluster.URLs(), expected) {
		t.Errorf("URLs %v", cluster.URLs())
	}
	files := readTree(t, cluster.Dir)
	for path, text := range files {
		info, err := os.Stat(cluster.resolvePath(path))
		requireNoError(t, err)
		if ext := filepath.Ext(path); (ext == ".key" || ext == tokenSuffix) && info.Mode().Perm() != secretMode {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		for _, secret := range []string{caKeyFile, policyKeyFile, "admin.token", "gateway.token"} {
			if path != secret && strings.Contains(text, strings.TrimSpace(files[secret])) {
				t.Errorf("%s contains %s", path, secret)
			}
		}
	}
	policyKey, err := cluster.ReadPolicyKey()
	requireNoError(t, err)
	ledgerKey, err := cluster.ReadLedgerPublicKey()
	requireNoError(t, err)
	admin, err := cluster.ReadAdminToken()
	requireNoError(t, err)
	adminDigest := fmt.Sprintf("%x", sha256.Sum256([]byte(admin)))
	for name, host := range map[string]string{"n1": "10.0.0.1", "n2": "db2.internal", "3": "fd00::3"} {
		movedDirectory := &ClusterDirectory{Dir: t.TempDir()}
		requireNoError(t, os.Rename(cluster.resolvePath(name), movedDirectory.resolvePath(name)))
		node, secrets := loadNode(t, movedDirectory, name)
		_, err := secrets.Certificate.Leaf.Verify(x509.VerifyOptions{Roots: secrets.CA, DNSName: host})
		requireNoError(t, err)
		if !node.APIUsesTLS() || node.Peer.Bind != ":7411" || len(node.InitialMembers) != 3 ||
			node.Tokens[0] != (config.Token{Name: "admin", Role: "admin", SHA256: adminDigest}) ||
			!secrets.PolicyKeys[0].Equal(policyKey.Public()) || !ledgerKey.Equal(secrets.LedgerKey.Public()) {
			t.Errorf("%+v", node)
		}
	}
}

func TestInitWithExternalPolicyKeyGeneratesNoSigningKey(t *testing.T) {
	public, _, err := ed25519.GenerateKey(nil)
	requireNoError(t, err)
	dir := t.TempDir()
	requireNoError(
		t,
		InitClusterDirectory(
			InitOptions{
				Dir:              dir,
				Nodes:            parseSpecs(t, "n1=localhost:7410"),
				PolicyPublicKeys: []ed25519.PublicKey{public},
			},
		),
	)
	cluster, err := OpenClusterDirectory(dir)
	requireNoError(t, err)
	if _, err := cluster.ReadPolicyKey(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("PolicyKey: %v", err)
	}
	if node, secrets := loadNode(t, cluster, "n1"); node.APIUsesTLS() || len(secrets.PolicyKeys) != 1 ||
		!public.Equal(secrets.PolicyKeys[0]) {
		t.Errorf("%+v trusts %v", node, secrets.PolicyKeys)
	}
}

func TestInitRejectsInvalidNodesWithoutWritingFiles(t *testing.T) {
	for nodes, expected := range map[string]string{
		"":                                    "1 to 9 nodes",
		"n1=a:7410 N1=b:7410":                 "already a node named",
		"n1=a:7410 n2=A:7412":                 "overlap",
		"n1=localhost:7411 n2=127.0.0.1:7410": "overlap",
		"n1=127.0.0.1:7410 n2=10.0.0.2:7410":  "loopback",
		"n1=0.0.0.0:7410":                     "names no host",
		"n1=a":                                "HOST:PORT",
		"n1=fd00::1:7410":                     "[fd00::1]:7410",
		"n1=10.0.0.256:7410":                  "neither a host name",
		"n1=a:65534":                          "too high",
		"../n1=a:7410":                        "letters, digits",
	} {
		parent := t.TempDir()
		assertErrorContains(t,
			InitClusterDirectory(InitOptions{Dir: filepath.Join(parent, "cluster"), Nodes: parseSpecs(t, nodes)}),
			expected)
		if leftoverFiles := readTree(t, parent); len(leftoverFiles) > 0 {
			t.Errorf("%s left files behind", nodes)
		}
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	occupied := t.TempDir()
	writeFile(t, filepath.Join(occupied, "n2"), "existing file")
	for _, dir := range []string{occupied, newClusterDirectory(t).Dir} {
		before := readTree(t, dir)
		assertErrorContains(t, InitClusterDirectory(InitOptions{Dir: dir, Nodes: parseSpecs(t, threeHosts)}),
			"never overwritten")
		if !maps.Equal(before, readTree(t, dir)) {
			t.Errorf("%s changed", dir)
		}
	}
}

func TestLoadSecretsReportsWhyKeyFileIsInvalid(t *testing.T) {
	cluster, otherCluster := newClusterDirectory(t), newClusterDirectory(t)
	node, _ := loadNode(t, cluster, "n1")
	sibling, _ := loadNode(t, cluster, "n2")
	foreignNode, _ := loadNode(t, otherCluster, "n1")
	for expected, corrupt := range map[string]func(*config.Node){
		`belongs to node "n2"`: func(n *config.Node) {
			n.CertFile, n.KeyFile = sibling.CertFile, sibling.KeyFile
		},
		"belongs to another cluster": func(n *config.Node) {
			n.CertFile, n.KeyFile = foreignNode.CertFile, foreignNode.KeyFile
		},
		"not accepted by the CA":   func(n *config.Node) { n.CAFile = foreignNode.CAFile },
		"are not a pair":           func(n *config.Node) { n.KeyFile = sibling.KeyFile },
		"is not a certificate":     func(n *config.Node) { n.CAFile = n.KeyFile },
		"a gossip key is 32 bytes": func(n *config.Node) { n.GossipKeyFile = n.KeyFile },
	} {
		corrupted := *node
		corrupt(&corrupted)
		_, err := corrupted.LoadSecrets()
		assertErrorContains(t, err, expected)
	}
}

func TestAddNode(t *testing.T) {
	cluster := newClusterDirectory(t)
	initialMember, initialSecrets := loadNode(t, cluster, "n1")
	for _, spec := range parseSpecs(t, "n4=10.0.0.4:7410 n5=10.0.0.5:7410") {
		requireNoError(t, cluster.AddNode(spec))
	}
	node, secrets := loadNode(t, cluster, "n5")
	if !slices.Equal(node.InitialMembers, initialMember.InitialMembers) ||
		!slices.Equal(node.Tokens, initialMember.Tokens) ||
		len(node.Contacts) != 1 || node.Contacts[0].Name != "n4" || !secrets.CA.Equal(initialSecrets.CA) ||
		!bytes.Equal(secrets.GossipKeys[0], initialSecrets.GossipKeys[0]) ||
		!secrets.LedgerKey.Equal(initialSecrets.LedgerKey) {
		t.Errorf("%+v", node)
	}
	assertErrorContains(t, cluster.AddNode(NodeSpec{Name: "n4", Address: "10.0.0.9:7410"}), "never overwritten")
	requireNoError(t, os.Remove(cluster.resolvePath(caKeyFile)))
	before := readTree(t, cluster.Dir)
	assertErrorContains(t, cluster.AddNode(NodeSpec{Name: "n2", Address: "10.0.0.9:7410"}), "already a node named n2")
	assertErrorContains(t, cluster.AddNode(NodeSpec{Name: "n6", Address: "10.0.0.6:7410"}), caKeyFile)
	if !maps.Equal(before, readTree(t, cluster.Dir)) || len(cluster.Nodes) != 5 {
		t.Error("a rejected node changed the cluster")
	}
}

func TestAddNodeReusesAddressAndNameOfRemovedMember(t *testing.T) {
	cluster := newClusterDirectory(t)
	requireNoError(t, cluster.SetMembershipState("n1", StateRemoved))
	requireNoError(t, cluster.AddNode(NodeSpec{Name: "n4", Address: "10.0.0.1:7410"}))
	if node, _ := loadNode(t, cluster, "n4"); len(node.InitialMembers) != 3 || len(cluster.URLs()) != 2 {
		t.Errorf("initial members %v, member URLs %v", node.InitialMembers, cluster.URLs())
	}
	replacement := NodeSpec{Name: "n1", Address: "10.0.0.9:7410"}
	assertErrorContains(t, cluster.AddNode(replacement), "never overwritten")
	requireNoError(t, os.RemoveAll(cluster.resolvePath("n1")))
	requireNoError(t, cluster.AddNode(replacement))
	requireNoError(t, cluster.SetMembershipState("n1", StateMember))
	if node, _ := loadNode(t, cluster, "n1"); node.InitialMembers[0].Peer != "10.0.0.9:7411" ||
		cluster.URLs()[0] != "https://10.0.0.9:7410" {
		t.Errorf("initial members %v, member URLs %v", node.InitialMembers, cluster.URLs())
	}
}
