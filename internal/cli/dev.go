package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	defaultDevPort  = 7410
	devStartTimeout = 2 * time.Minute
)

// devCluster is one run of `quorumgate dev`.
type devCluster struct {
	*localcluster.Cluster
	out        io.Writer
	adminToken string
	// policy is the policy that was active at startup.
	policy *policy.Policy
	// leader is the most recently reported leader. curlTarget is the node in the printed curl command.
	leader, curlTarget *localcluster.Node
}

func newDevCommand(app *app) *cobra.Command {
	var port uint16
	var policyPath string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster on this machine until Ctrl-C",
		Long: `Run a three-node cluster on this machine until Ctrl-C.

The first run creates the cluster directory, and later runs reuse it with its data. A node that
is killed is restarted after a few seconds, so you can try a failover.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text, err := readDevPolicy(cmd, policyPath)
			if err != nil {
				return err
			}
			cluster, err := prepareDevCluster(app, int(port), cmd.Flags().Changed("port"))
			if err != nil {
				return err
			}
			dev := &devCluster{Cluster: cluster, out: cmd.OutOrStdout()}
			if err := dev.start(cmd.Context(), text, policyPath); err != nil {
				cluster.Kill()
				if cmd.Context().Err() != nil {
					return nil
				}
				return err
			}
			dev.superviseNodes(cmd.Context())
			err = cluster.Stop()
			fmt.Fprintf(dev.out, "Stopped. The data stays in %s for the next run.\n", cluster.Dir())
			return err
		},
	}
	cmd.Flags().Uint16Var(&port, "port", defaultDevPort,
		"first `port` of nine consecutive ports, three per node; 0 selects free ports")
	cmd.Flags().StringVar(&policyPath, "policy", "", "unsigned policy `file` to use instead of the sample policy")
	return cmd
}

func readDevPolicy(cmd *cobra.Command, path string) ([]byte, error) {
	if path == "" {
		return []byte(policy.Sample), nil
	}
	file, err := readPolicyFile(cmd, path)
	if err == nil && file.envelope != nil {
		err = fmt.Errorf("%s is already signed; dev needs an unsigned policy, which it signs with the cluster's key",
			path)
	}
	return file.text, err
}

func prepareDevCluster(app *app, port int, isPortSet bool) (*localcluster.Cluster, error) {
	remedy := "choose other ports with --port"
	// An invalid cluster directory is reported later, by localcluster.Prepare.
	if existing, err := app.openClusterDirectory(); err == nil {
		remedy = "its ports are fixed, so to change them use --port with another --cluster directory"
		for _, url := range existing.URLs() {
			// Running a copy of a deployed node would interfere with its cluster.
			if !strings.HasPrefix(url, "http://") {
				return nil, fmt.Errorf("%s contains a cluster for other hosts (%s); use another --cluster directory",
					existing.Dir, url)
			}
		}
		if first := existing.Nodes[0].URL; isPortSet && port != 0 &&
			!strings.HasSuffix(first, fmt.Sprintf(":%d", port)) {
			return nil, fmt.Errorf("the cluster in %s is at %s; %s", existing.Dir, first, remedy)
		}
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	options := localcluster.Options{Binary: binary, Dir: app.resolveClusterPath(), BasePort: port}
	cluster, err := localcluster.Prepare(options)
	if errors.Is(err, localcluster.ErrPortInUse) {
		return nil, fmt.Errorf("cannot start the cluster in %s: %w; %s", app.resolveClusterPath(), err, remedy)
	}
	return cluster, err
}

func (d *devCluster) start(ctx context.Context, text []byte, policyPath string) error {
	ctx, cancel := context.WithTimeout(ctx, devStartTimeout)
	defer cancel()
	fmt.Fprintf(d.out, "Starting the cluster in %s\n", d.Dir())
	if err := d.StartAll(ctx); err != nil {
		return err
	}
	activePolicy, err := d.EnsurePolicy(ctx, text)
	if err != nil {
		return err
	}
	if policyPath != "" && activePolicy.Text != string(text) {
		return fmt.Errorf("%s was not applied: the cluster already has another policy, of version %d; "+
			"raise the file's version above that, or delete %s to start with an empty cluster",
			policyPath, activePolicy.Version, d.Dir())
	}
	if d.policy, err = policy.Parse([]byte(activePolicy.Text)); err != nil {
		return err
	}
	if err := d.WaitReady(ctx); err != nil {
		return err
	}
	if d.leader, err = d.WaitForLeader(ctx); err != nil {
		return err
	}
	if d.adminToken, err = d.Directory().ReadAdminToken(); err != nil {
		return err
	}
	d.printInstructions()
	return nil
}
