package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/lib/csvimport"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const maxImportedEntitlements = 5_000_000

var entitlementColumns = []csvimport.Column{
	{Name: "tenant_id", Aliases: []string{"tenant"}, Required: true},
	{Name: "principal_id", Aliases: []string{"principal"}},
	{Name: "tier", Required: true},
}

// importedCounts counts tenant and principal entitlements separately, so that the user notices a missing principal
// column.
type importedCounts struct {
	Principals int `json:"principals"`
	Tenants    int `json:"tenants"`
}

func newEntitleImportCommand(app *app) *cobra.Command {
	format := csvimport.Format{Columns: entitlementColumns, MaxRows: maxImportedEntitlements}
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Import entitlements from a CSV file atomically",
		Long: `Import entitlements from a CSV file atomically.

If FILE is "-", the command reads standard input. Either all rows take effect at the same
moment, or the command reports the invalid line and changes nothing. Decisions continue during
the import, and entitlements that are not in the file are kept.

The header names the columns tenant_id (or tenant), tier, and optionally principal_id (or
principal). A row without a principal applies to the whole tenant:

  tenant_id,principal_id,tier
  acme,alice,pro
  globex,,pro

Tenant and principal IDs are matched byte for byte, and tier names are case-insensitive. Two
rows that assign different tiers to the same tenant or principal are rejected. The file may be
saved directly from a spreadsheet, and its maximum size is 64 MiB.`,
		Example: "  quorumgate entitle import customers.csv",
		Args:    cobra.ExactArgs(1),
		RunE: app.withAdminClient(func(cmd *cobra.Command, admin *client.Client, args []string) error {
			file, name, err := openInput(cmd, args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			counts, err := importEntitlements(cmd, admin, file, format)
			switch {
			case client.MayHaveCharged(err):
				return fmt.Errorf("%w; importing the file again is safe", err)
			case errors.Is(err, csvimport.ErrUnknownColumn):
				return fmt.Errorf("%s: %w; --ignore-other-columns skips it; nothing was imported", name, err)
			case err != nil:
				return fmt.Errorf("%s: %w; nothing was imported", name, err)
			}
			return printData(app, cmd, counts, func(w io.Writer) {
				fmt.Fprintf(w, "Imported. Principals: %d. Whole tenants: %d.\n", counts.Principals, counts.Tenants)
			})
		}),
	}
	cmd.Flags().BoolVar(&format.IgnoreUnknownColumns, "ignore-other-columns", false,
		"ignore unknown columns instead of rejecting the file")
	return cmd
}

func importEntitlements(
	cmd *cobra.Command, admin *client.Client, file io.Reader, format csvimport.Format,
) (counts importedCounts, err error) {
	rows, err := csvimport.Read(file, format)
	if err != nil {
		return counts, err
	}
	activePolicy, err := admin.Policy(cmd.Context())
	if err != nil {
		return counts, err
	}
	parsed, err := policy.Parse([]byte(activePolicy.Text))
	if err != nil {
		return counts, fmt.Errorf("parsing the active policy: %w", err)
	}
	entitlements, err := parseEntitlementRows(rows, parsed.Tiers)
	if err != nil {
		return counts, err
	}
	for _, entitlement := range entitlements {
		if entitlement.PrincipalID == "" {
			counts.Tenants++
		} else {
			counts.Principals++
		}
	}
	return counts, admin.ImportEntitlements(cmd.Context(), entitlements)
}

// parseEntitlementRows converts rows, whose cells are in the order of entitlementColumns, to entitlements. It
// skips exact duplicates and rejects conflicting ones.
func parseEntitlementRows(rows []csvimport.Row, tiers []policy.Tier) ([]client.Entitlement, error) {
	type firstUse struct {
		line int
		tier string
	}
	entitlements, seen := make([]client.Entitlement, 0, len(rows)), make(map[[2]string]firstUse, len(rows))
	for _, row := range rows {
		subject := [2]string(row.Cells)
		for i, id := range subject {
			if err := policy.CheckIdentifier(id); id != "" && err != nil {
				return nil, fmt.Errorf("line %d: %s %w", row.Line, entitlementColumns[i].Name, err)
			}
		}
		tier, err := resolveTierName(row.Cells[2], tiers)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
		if first, repeated := seen[subject]; !repeated {
			seen[subject] = firstUse{row.Line, tier}
			entitlements = append(entitlements,
				client.Entitlement{TenantID: subject[0], PrincipalID: subject[1], Tier: tier})
		} else if first.tier != tier {
			return nil, fmt.Errorf("line %d: tier %q contradicts %q on line %d", row.Line, tier, first.tier, first.line)
		}
	}
	return entitlements, nil
}

// resolveTierName returns the name of the tier that matches name. Spreadsheets can change letter case, so it
// accepts a case-insensitive match if there is exactly one.
func resolveTierName(name string, tiers []policy.Tier) (string, error) {
	if slices.ContainsFunc(tiers, func(t policy.Tier) bool { return t.Name == name }) {
		return name, nil
	}
	var tierNames, caseInsensitiveMatches []string
	for _, tier := range tiers {
		if tierNames = append(tierNames, tier.Name); strings.EqualFold(tier.Name, name) {
			caseInsensitiveMatches = append(caseInsensitiveMatches, tier.Name)
		}
	}
	if len(caseInsensitiveMatches) != 1 {
		return "", fmt.Errorf("the policy has no tier %.70q; it has %q", name, tierNames)
	}
	return caseInsensitiveMatches[0], nil
}
