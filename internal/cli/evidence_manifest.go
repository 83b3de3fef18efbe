package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/evidence/audit/manifest"
	"github.com/quorumgate/quorumgate/internal/provision"
)

func newEvidenceManifestCommand(app *app) *cobra.Command {
	var options manifest.Options
	cmd := &cobra.Command{
		Use:   "manifest",
		Short: "Describe the cluster for an audit, and test its limit arithmetic",
		Long: `Describe the cluster for an audit, and test its limit arithmetic.

The manifest contains what you should retain with the evidence: the signed policy, each node's
build and settings, the topology, a signed checkpoint, and the results of four test scenarios,
called replays. The replays run against this cluster, with tenants that are generated for the
purpose.

The --json flag prints the complete manifest. The exit code is 1 if a replay fails.`,
		Example: `  quorumgate evidence manifest --json > manifest.json`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.ReplayTimeout <= 0 {
				return errors.New("--patience must be greater than 0")
			}
			cluster, err := app.openClusterDirectory()
			if err != nil {
				return err
			}
			if options.Client, err = app.loadClientConfig((*provision.ClusterDirectory).ReadAdminToken); err != nil {
				return err
			}
			if options.PolicyKeys, err = cluster.ReadPolicyPublicKeys(); err != nil {
				return err
			}
			if options.LedgerKey, err = cluster.ReadLedgerPublicKey(); err != nil {
				return err
			}
			options.OnReplayStart = func(name string) { fmt.Fprintln(cmd.ErrOrStderr(), "replaying", name) }
			auditManifest, err := manifest.Generate(cmd.Context(), options)
			if err != nil {
				return err
			}
			err = printData(app, cmd, auditManifest, func(w io.Writer) { printManifest(w, auditManifest) })
			if err != nil {
				return err
			}
			hasFailed := func(replay manifest.Replay) bool { return replay.Outcome == manifest.Failed }
			if slices.ContainsFunc(auditManifest.Replays, hasFailed) {
				return errors.New("a replay failed")
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&options.ReplayTimeout, "patience", 10*time.Second,
		"maximum time that one replay waits for a refill")
	app.addJSONFlag(cmd)
	return cmd
}

func printManifest(w io.Writer, auditManifest *manifest.Manifest) {
	fmt.Fprintf(w, "Policy version %d, SHA-256 %s\n%s\n\n",
		auditManifest.Policy.Version, auditManifest.Policy.SHA256, auditManifest.Durability)
	nodes := [][]string{{"NODE", "ROLE", "VOTES", "IDENTITY CODE", "COST CODE", "PROGRAM SHA-256"}}
	for _, node := range auditManifest.Nodes {
		build := []string{"-", "-", "unreachable"}
		if buildInfo := node.Build; buildInfo != nil {
			build = []string{
				fmt.Sprint(buildInfo.Code["identity"]),
				fmt.Sprint(buildInfo.Code["cost"]),
				buildInfo.ExecutableSHA256,
			}
		}
		nodes = append(nodes, append([]string{node.Name, node.Role, fmt.Sprint(node.Voter)}, build...))
	}
	printTable(w, nodes)
	fmt.Fprintln(w)
	replays := [][]string{{"REPLAY", "OUTCOME", "DETAIL"}}
	for _, replay := range auditManifest.Replays {
		replays = append(replays, []string{replay.Name, replay.Outcome, replay.Detail})
	}
	printTable(w, replays)
	fmt.Fprintf(w, "\n%s", auditManifest.Checkpoint)
}
