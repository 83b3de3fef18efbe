package cli

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/policy"
)

type policySummary struct {
	Version int64    `json:"version"`
	Tiers   []string `json:"tiers"`
	Routes  []string `json:"routes"`
	Signed  bool     `json:"signed"`
}

func newPolicyCheckCommand(app *app) *cobra.Command {
	var publicKeyPath string
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a policy, and its signature if it has one, without contacting the cluster",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := readPolicyFile(cmd, args[0])
			if err != nil {
				return err
			}
			summary := policySummary{Version: file.Version, Signed: file.envelope != nil}
			if summary.Signed || publicKeyPath != "" {
				keys, err := app.readPolicyPublicKeys(publicKeyPath)
				if err != nil {
					return err
				}
				if _, err := policy.Verify(file.envelope, keys); err != nil {
					return err
				}
			}
			for _, tier := range file.Tiers {
				summary.Tiers = append(summary.Tiers, tier.Name)
			}
			for _, route := range file.Routes {
				summary.Routes = append(summary.Routes, route.Name)
			}
			return printData(app, cmd, summary, summary.print)
		},
	}
	cmd.Flags().StringVar(&publicKeyPath, "pubkey", "",
		"require a signature by a public key in this `file` (default for an envelope: policy.pub)")
	app.addJSONFlag(cmd)
	return cmd
}

func (s policySummary) print(w io.Writer) {
	fmt.Fprintf(w, "Version %d is valid", s.Version)
	if s.Signed {
		fmt.Fprint(w, " and signed by a trusted key")
	}
	fmt.Fprintf(w, ". Tiers: %s.", strings.Join(s.Tiers, ", "))
	if len(s.Routes) > 0 {
		fmt.Fprintf(w, " Routes: %s.", strings.Join(s.Routes, ", "))
	}
	fmt.Fprintln(w)
}

func (a *app) readPolicyPublicKeys(path string) ([]ed25519.PublicKey, error) {
	if path != "" {
		return pki.ReadPolicyPublicKeys(path)
	}
	cluster, err := a.openClusterDirectory()
	if err != nil {
		return nil, fmt.Errorf("checking the signature needs --pubkey or a cluster directory: %w", err)
	}
	return cluster.ReadPolicyPublicKeys()
}
