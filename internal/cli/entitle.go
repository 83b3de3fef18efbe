package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

func newEntitleCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "entitle TENANT [PRINCIPAL] TIER",
		Short: "Assign a tenant or a principal to a tier of the policy",
		Long: `Assign a tenant or a principal to a tier of the policy.

An assignment is called an entitlement. A principal's tier is determined by its own entitlement,
then by that of its tenant, and otherwise is the first tier of the policy. Quota that has been
consumed remains consumed when the tier changes.

If the tenant is named "list", "remove" or "import", put -- before its name.`,
		Example: `  quorumgate entitle acme pro
  quorumgate entitle acme alice free`,
		Args: cobra.MatchAll(cobra.RangeArgs(2, 3), rejectEmptyArguments),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			tenantID, principalID := parseTenantAndPrincipal(args[:len(args)-1])
			entitlement, err := admin.Entitle(cmd.Context(),
				client.Entitlement{TenantID: tenantID, PrincipalID: principalID, Tier: args[len(args)-1]})
			if err != nil {
				return err
			}
			return printData(app, cmd, entitlement, func(w io.Writer) {
				fmt.Fprintf(w, "%s is on tier %q.\n", describeSubject(tenantID, principalID), entitlement.Tier)
			})
		}),
	}
	app.addJSONFlag(cmd)
	for _, sub := range []*cobra.Command{
		newEntitleListCommand(app), newEntitleRemoveCommand(app), newEntitleImportCommand(app),
	} {
		app.addJSONFlag(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

func describeSubject(tenantID, principalID string) string {
	if principalID == "" {
		return fmt.Sprintf("Tenant %q", tenantID)
	}
	return fmt.Sprintf("Principal %q of tenant %q", principalID, tenantID)
}

func newEntitleRemoveCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "remove TENANT [PRINCIPAL]",
		Short: "Remove the entitlement of a tenant or a principal",
		Long: `Remove the entitlement of a tenant or a principal.

A principal returns to its tenant's tier, and a tenant returns to the first tier of the policy.
Removing a tenant's entitlement does not remove those of its principals.`,
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), rejectEmptyArguments),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			tenantID, principalID := parseTenantAndPrincipal(args)
			removed, err := admin.RemoveEntitlement(cmd.Context(), tenantID, principalID)
			if err != nil {
				return err
			}
			return printData(app, cmd, map[string]bool{"removed": removed}, func(w io.Writer) {
				outcome := "had no entitlement"
				if removed {
					outcome = "no longer has an entitlement"
				}
				fmt.Fprintf(w, "%s %s.\n", describeSubject(tenantID, principalID), outcome)
			})
		}),
	}
}

func newEntitleListCommand(app *app) *cobra.Command {
	var tenantID string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List entitlements",
		Args:  cobra.NoArgs,
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, _ []string) error {
			var entitlements []client.Entitlement
			for entitlement, err := range admin.Entitlements(cmd.Context(), tenantID) {
				if err != nil {
					return err
				}
				entitlements = append(entitlements, entitlement)
			}
			slices.SortFunc(entitlements, func(a, b client.Entitlement) int {
				return cmp.Or(cmp.Compare(a.TenantID, b.TenantID), cmp.Compare(a.PrincipalID, b.PrincipalID))
			})
			entitlements = slices.Compact(entitlements)
			return printData(app, cmd, api.EntitlementPage{Entitlements: entitlements}, func(w io.Writer) {
				rows := [][]string{{"TENANT", "PRINCIPAL", "TIER"}}
				for _, entitlement := range entitlements {
					principal := cmp.Or(entitlement.PrincipalID, "(whole tenant)")
					rows = append(rows, []string{entitlement.TenantID, principal, entitlement.Tier})
				}
				printTable(w, rows)
			})
		}),
	}
	cmd.Flags().StringVar(&tenantID, "tenant", "", "list only this tenant and its principals")
	return cmd
}
