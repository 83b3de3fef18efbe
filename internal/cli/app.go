package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/provision"
)

const (
	clusterVariable   = "QUORUMGATE_CLUSTER"
	defaultClusterDir = "./quorumgate-cluster"
)

// app is the state that all commands share: the global flags, from which it opens the cluster directory and
// creates API clients.
type app struct {
	clusterFlag string
	endpoints   []string
	jsonOutput  bool
}

func (a *app) resolveClusterPath() string {
	return cmp.Or(a.clusterFlag, os.Getenv(clusterVariable), defaultClusterDir)
}

func (a *app) openClusterDirectory() (*provision.ClusterDirectory, error) {
	return provision.OpenClusterDirectory(a.resolveClusterPath())
}

func (a *app) newAdminClient() (*client.Client, error) {
	return a.newClient((*provision.ClusterDirectory).ReadAdminToken)
}

// withAdminClient adapts run to a cobra RunE function. It creates a client with the admin token and closes it when
// run returns.
func (a *app) withAdminClient(
	run func(cmd *cobra.Command, admin *client.Client, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		admin, err := a.newAdminClient()
		if err != nil {
			return err
		}
		defer admin.Close()
		return run(cmd, admin, args)
	}
}

// newGatewayClient returns a client for requesting decisions.
func (a *app) newGatewayClient() (*client.Client, error) {
	return a.newClient(readDecisionToken)
}

// readDecisionToken returns the gateway token. If the directory has none it returns the admin token, whose
// permissions are a superset.
func readDecisionToken(cluster *provision.ClusterDirectory) (string, error) {
	token, err := cluster.ReadGatewayToken()
	if errors.Is(err, fs.ErrNotExist) {
		if token, adminErr := cluster.ReadAdminToken(); adminErr == nil {
			return token, nil
		}
	}
	return token, err
}

func (a *app) newClient(readToken func(*provision.ClusterDirectory) (string, error)) (*client.Client, error) {
	settings, err := a.loadClientConfig(readToken)
	if err != nil {
		return nil, err
	}
	return client.New(settings)
}

func (a *app) loadClientConfig(
	readToken func(*provision.ClusterDirectory) (string, error),
) (settings client.Config, err error) {
	cluster, err := a.openClusterDirectory()
	if err != nil {
		return settings, err
	}
	if settings.Endpoints = a.endpoints; len(a.endpoints) == 0 {
		settings.Endpoints = cluster.URLs()
	}
	if settings.Token, err = readToken(cluster); err != nil {
		return settings, err
	}
	settings.RootCAs, err = cluster.ReadCAPool()
	return settings, err
}

// suggestRemedy returns a hint to append to the message of err, or "" if err has no known common cause.
func (a *app) suggestRemedy(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unavailable := errors.AsType[*client.UnavailableError](err)
	problem, isProblem := errors.AsType[*client.ProblemError](err)
	switch {
	case untrusted, isProblem && problem.Type == client.ProblemUnauthenticated:
		return fmt.Sprintf("; is %s the directory of the cluster at that address?", a.resolveClusterPath())
	case unavailable && errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Sprintf(`; are the nodes of %s running? "quorumgate dev" or "quorumgate serve" starts them`,
			a.resolveClusterPath())
	case isProblem && problem.Type == client.ProblemNoQuorum:
		return `; "quorumgate status" shows which nodes are down`
	}
	return ""
}
