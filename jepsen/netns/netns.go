package netns

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

//go:embed netns.sh
var script string

const (
	// PrefixEnvVar names the environment variable with the prefix of the namespace names.
	PrefixEnvVar = "QUORUMGATE_NETNS"
	// TestsEnvVar names the environment variable that enables the tests which need root, if set to 1.
	TestsEnvVar = "QUORUMGATE_NETNS_TESTS"
	// Hub is the namespace that can reach every node during any partition.
	Hub = "hub"
)

// Network is a set of namespaces whose names start with Prefix.
type Network struct {
	Prefix string
}

// CheckAvailable returns an error if this process cannot create and filter network namespaces.
func CheckAvailable() error {
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	_, ipErr := exec.LookPath("ip")
	_, nftErr := exec.LookPath("nft")
	return errors.Join(ipErr, nftErr)
}

// FormatHostAddress returns the IP address of a node named n1, n2 and so on.
func FormatHostAddress(node string) string { return "10.77.0." + strings.TrimPrefix(node, "n") }

// Create creates the hub namespace and nodeCount node namespaces.
func (n Network) Create(nodeCount int) error { return n.runScript("up", strconv.Itoa(nodeCount)) }

// Delete removes the namespaces that Create created.
func (n Network) Delete() error { return n.runScript("down") }

// Cut drops the packets that one node sends to another.
func (n Network) Cut(from, to string) error { return n.runScript("cut", from, to) }

// SetPacketLoss drops percent of the packets between nodes.
func (n Network) SetPacketLoss(percent int) error { return n.runScript("lose", strconv.Itoa(percent)) }

// Heal reverts Cut and SetPacketLoss.
func (n Network) Heal() error { return n.runScript("heal") }

// BuildCommandPrefix returns the arguments that run a command in the namespace of node, which may be Hub.
func (n Network) BuildCommandPrefix(node string) []string {
	return []string{"ip", "netns", "exec", n.Prefix + "-" + node}
}

func (n Network) runScript(args ...string) error {
	command := exec.Command("sh", append([]string{"-c", script, "netns.sh"}, args...)...)
	command.Env = append(os.Environ(), PrefixEnvVar+"="+n.Prefix)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("netns.sh %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}
