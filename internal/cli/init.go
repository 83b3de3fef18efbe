package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/provision"
)

type initFlags struct {
	nodes, apiHosts, policyPubkeys []string
}

func newInitCommand(app *app) *cobra.Command {
	var flags initFlags
	cmd := &cobra.Command{
		Use:   "init --node NAME=HOST:PORT ...",
		Short: "Create the settings, certificates and tokens of a new cluster",
		Long: `Create the settings, certificates and tokens of a new cluster.

The command creates the cluster directory, with one subdirectory per node for you to copy to
that node's host. Each node uses PORT for the API, PORT+1 for its peers and PORT+2 (UDP) for
gossip. Existing files are never overwritten.`,
		Example: "  quorumgate init --node n1=10.0.0.1:7410 --node n2=10.0.0.2:7410 --node n3=10.0.0.3:7410",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.buildOptions(app.resolveClusterPath())
			if err != nil {
				return err
			}
			if err := provision.InitClusterDirectory(options); err != nil {
				return err
			}
			cluster, err := app.openClusterDirectory()
			if err != nil {
				return err
			}
			printNewCluster(cmd.OutOrStdout(), cluster, len(options.PolicyPublicKeys) == 0)
			return nil
		},
	}
	flags.addFlags(cmd)
	return cmd
}

func (f *initFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.nodes, "node", nil,
		"initial member, as `NAME=HOST:PORT`; repeat for each node, usually three")
	cmd.Flags().StringSliceVar(&f.apiHosts, "api-host", nil,
		"additional `host` name for every node's certificate, such as that of a load balancer")
	cmd.Flags().StringArrayVar(&f.policyPubkeys, "policy-pubkey", nil,
		"PEM `file` of Ed25519 public keys to trust for policies, instead of generating a signing key")
}

func (f *initFlags) buildOptions(dir string) (provision.InitOptions, error) {
	options := provision.InitOptions{Dir: dir}
	if len(f.nodes) == 0 {
		return options, errors.New(`name each node with --node NAME=HOST:PORT, ` +
			`or run "quorumgate dev" for a cluster on this machine`)
	}
	for _, text := range f.nodes {
		spec, err := provision.ParseNodeSpec(text)
		if err != nil {
			return options, err
		}
		spec.APIHosts = f.apiHosts
		options.Nodes = append(options.Nodes, spec)
	}
	for _, path := range f.policyPubkeys {
		keys, err := pki.ReadPolicyPublicKeys(path)
		if err != nil {
			return options, err
		}
		options.PolicyPublicKeys = append(options.PolicyPublicKeys, keys...)
	}
	return options, nil
}

func printNewNodes(w io.Writer, cluster *provision.ClusterDirectory) {
	fmt.Fprintf(w, "Wrote cluster %s to %s.\n\n"+
		"Copy each node's directory to its host, and start the nodes in any order:\n\n", cluster.ID, cluster.Dir)
	for _, node := range cluster.Nodes {
		fmt.Fprintf(w, "  quorumgate serve --config %s   # %s\n",
			quoteForShell(cluster.NodeConfigPath(node.Name)), node.URL)
	}
}

func printNewCluster(w io.Writer, cluster *provision.ClusterDirectory, hasPolicyKey bool) {
	printNewNodes(w, cluster)
	policyFile := "SIGNED_POLICY"
	if hasPolicyKey {
		policyFile = "POLICY_FILE"
	}
	fmt.Fprintf(w, "\nThen apply a policy:\n\n  quorumgate --cluster %s policy apply %s\n\n",
		quoteForShell(cluster.Dir), policyFile)
	printSecurityAdvice(w, cluster)
}

func printSecurityAdvice(w io.Writer, cluster *provision.ClusterDirectory) {
	fmt.Fprintf(w, "Gateways need %s and %s.\nKeep the other keys and tokens off the nodes, and back them up.\n",
		cluster.TokenPath(api.TokenGateway), filepath.Join(cluster.Dir, "ca.pem"))
	if count := len(cluster.Nodes); count < 3 {
		fmt.Fprintln(w, "\nWith fewer than three nodes, the cluster is unavailable when one fails.")
	} else if count%2 == 0 {
		fmt.Fprintf(w, "\n%d nodes tolerate no more failures than %d do.\n", count, count-1)
	}
}
