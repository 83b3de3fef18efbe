package netns

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const probeEnvVar = "QUORUMGATE_NETNS_TEST_PROBE"

// TestMain lets the test binary act as a connectivity probe. Nothing listens on the probed port, so "connection
// refused" shows that packets passed in both directions.
func TestMain(m *testing.M) {
	if host, timeoutText, probing := strings.Cut(os.Getenv(probeEnvVar), " "); probing {
		timeout, _ := time.ParseDuration(timeoutText)
		_, err := net.DialTimeout("tcp", net.JoinHostPort(host, "9"), timeout)
		fmt.Print(err)
		return
	}
	m.Run()
}

func newNetwork(t *testing.T) Network {
	t.Helper()
	if os.Getenv(TestsEnvVar) != "1" {
		t.Skipf("set %s=1 to run this, as root and with nftables", TestsEnvVar)
	}
	if err := CheckAvailable(); err != nil {
		t.Fatal(err)
	}
	return Network{Prefix: fmt.Sprint("netnstest", os.Getpid())}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n Network) expectReachability(t *testing.T, from, to string, reachable bool) {
	t.Helper()
	self, err := os.Executable()
	requireNoError(t, err)
	timeoutText, expected := "300ms", "timeout"
	if reachable {
		timeoutText, expected = "30s", "refused"
	}
	argv := append(n.BuildCommandPrefix(from), self)
	probe := exec.Command(argv[0], argv[1:]...)
	probe.Env = append(os.Environ(), probeEnvVar+"="+FormatHostAddress(to)+" "+timeoutText)
	if output, err := probe.CombinedOutput(); err != nil || !strings.Contains(string(output), expected) {
		t.Errorf("from %s to %s: %v, %s; expected %s", from, to, err, output, expected)
	}
}

func TestIsolateCutsOneNodeUntilHeal(t *testing.T) {
	n := newNetwork(t)
	requireNoError(t, n.Create(3))
	t.Cleanup(func() { requireNoError(t, n.Delete()) })
	requireNoError(t, n.runScript("isolate", "n1"))
	n.expectReachability(t, "n1", "n2", false)
	n.expectReachability(t, "n3", "n1", false)
	n.expectReachability(t, "n2", "n3", true)
	n.expectReachability(t, Hub, "n1", true)
	requireNoError(t, n.Heal())
	n.expectReachability(t, "n1", "n2", true)
}

func TestForeignNamespaceIsNotModified(t *testing.T) {
	n := newNetwork(t)
	foreignNamespace := n.Prefix + "-n1"
	requireNoError(t, exec.Command("ip", "netns", "add", foreignNamespace).Run())
	if n.Create(3) == nil || n.Cut("n1", "n1") == nil || n.runScript("exec", "n1", "true") == nil {
		t.Error("the script used a namespace that it had not created")
	}
	requireNoError(t, n.Delete())
	if err := exec.Command("ip", "netns", "delete", foreignNamespace).Run(); err != nil {
		t.Errorf("down removed a namespace that it had not created: %v", err)
	}
}
