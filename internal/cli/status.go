package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
)

func newStatusCommand(app *app) *cobra.Command {
	var digest bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, the leader and any problems",
		Long: `Show the nodes, the leader and any problems.

The lines below the table describe each problem: a node that is unreachable, not ready or
removed, the lack of a quorum or of a policy, or two nodes whose state digests differ at the
same log index. A healthy cluster looks like this:

  NODE  URL                    ROLE      READY  TERM  APPLIED  POLICY  BUCKETS  REQUESTS
  n1    http://127.0.0.1:7410  leader    yes    2     10       1       0        0
  n2    http://127.0.0.1:7413  follower  yes    2     10       1       0        0
  n3    http://127.0.0.1:7416  follower  yes    2     10       1       0        0

  Healthy: n1 leads.

One running node is enough for this command, and the exit code is 0 whenever any node responds.
For health monitoring, use the /readyz endpoint instead.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			newClient, fetch := app.newGatewayClient, (*client.Client).Status
			if digest {
				newClient, fetch = app.newAdminClient, (*client.Client).StatusWithDigests
			}
			apiClient, err := newClient()
			if err != nil {
				return err
			}
			defer apiClient.Close()
			status, err := fetch(apiClient, cmd.Context())
			if err != nil {
				return err
			}
			return printData(app, cmd, status, func(w io.Writer) { printStatus(w, status, digest) })
		},
	}
	cmd.Flags().BoolVar(&digest, "digest", false,
		"also compare digests of each node's entire state; reads every table and needs the admin token")
	app.addJSONFlag(cmd)
	return cmd
}

func printStatus(w io.Writer, status api.Status, digest bool) {
	header := []string{"NODE", "URL", "ROLE", "READY", "TERM", "APPLIED", "POLICY", "BUCKETS", "REQUESTS"}
	if digest {
		header = append(header, "STATE")
	}
	rows := [][]string{header}
	for _, node := range status.Nodes {
		row := []string{node.Name, cmp.Or(node.URL, "-"), node.Role, "no"}
		if node.Ready {
			row[3] = "yes"
		}
		if node.Role == api.RoleUnreachable {
			row = append(row, slices.Repeat([]string{"-"}, len(header)-len(row))...)
		} else {
			row = append(row, fmt.Sprint(node.Term), fmt.Sprint(node.AppliedIndex), fmt.Sprint(node.PolicyVersion),
				fmt.Sprint(node.Buckets), fmt.Sprint(node.Requests))
			if digest {
				row = append(row, fmt.Sprintf("%.12s at %d", node.StateDigest, node.StateIndex))
			}
		}
		rows = append(rows, row)
	}
	printTable(w, rows)
	fmt.Fprintln(w)
	for _, finding := range diagnoseCluster(status) {
		fmt.Fprintln(w, finding)
	}
	printPendingLevel(w, status)
	printEvidenceRange(w, status)
}

// printPendingLevel lists the members whose older version prevents the cluster from raising its feature level.
func printPendingLevel(w io.Writer, status api.Status) {
	var clusterLevel, highestLevel uint64
	for _, node := range status.Nodes {
		if node.Member {
			clusterLevel, highestLevel = max(clusterLevel, node.ClusterLevel), max(highestLevel, node.Level)
		}
	}
	var names []string
	for _, node := range status.Nodes {
		if node.Member && node.Level < highestLevel {
			names = append(names, node.Name)
		}
	}
	if clusterLevel = max(clusterLevel, 1); clusterLevel < highestLevel && len(names) > 0 {
		fmt.Fprintf(w, "The cluster is at level %d. It rises to level %d once these members support that: %s.\n",
			clusterLevel, highestLevel, strings.Join(names, ", "))
	}
}

// printEvidenceRange prints the time of the oldest record on the node that retains the most evidence.
func printEvidenceRange(w io.Writer, status api.Status) {
	var oldestLedger *api.LedgerStatus
	for _, node := range status.Nodes {
		if l := node.Ledger; l != nil && l.OldestAtMs > 0 &&
			(oldestLedger == nil || l.OldestPosition < oldestLedger.OldestPosition) {
			oldestLedger = l
		}
	}
	if oldestLedger != nil {
		fmt.Fprintf(w, "Evidence is retained from %s: %d records.\n",
			time.UnixMilli(oldestLedger.OldestAtMs).UTC().Format(time.RFC3339),
			oldestLedger.Records-oldestLedger.OldestPosition)
	}
}

// diagnoseCluster returns a summary line, followed by one line per problem.
func diagnoseCluster(status api.Status) []string {
	var findings []string
	var voterCount, reachableVoterCount int
	var policyVersion int64
	for i, node := range status.Nodes {
		isReachable := node.Role != api.RoleUnreachable
		policyVersion = max(policyVersion, node.PolicyVersion)
		if node.Voter {
			voterCount++
			if isReachable {
				reachableVoterCount++
			}
		}
		switch {
		case !isReachable:
			findings = append(findings,
				fmt.Sprintf("%s is unreachable: %s", node.Name, cmp.Or(node.Problem, "it does not respond")))
		case !node.Ready:
			findings = append(findings, fmt.Sprintf("%s is not ready: %s", node.Name, node.Problem))
		case !node.Voter:
			findings = append(findings, node.Name+" is not a voter.")
		}
		warnings := node.Warnings
		if node.Ledger != nil {
			warnings = slices.Concat(warnings, node.Ledger.Warnings)
		}
		for _, warning := range warnings {
			findings = append(findings, node.Name+": "+warning)
		}
		for _, other := range status.Nodes[:i] {
			if haveDiverged(other, node) {
				findings = append(
					findings,
					fmt.Sprintf(
						"%s and %s have DIVERGED: their digests differ at the same index.",
						other.Name,
						node.Name,
					),
				)
			}
		}
	}
	quorumSize := voterCount/2 + 1
	var summary string
	switch {
	case voterCount == 0:
		summary = "The cluster has not formed: it waits until all its initial members are running."
	case reachableVoterCount < quorumSize:
		summary = fmt.Sprintf("No quorum: %d of %d voters are reachable and %d are needed, so requests get ERROR.",
			reachableVoterCount, voterCount, quorumSize)
	case status.Leader == "":
		summary = "No leader: requests wait for the election."
	case policyVersion == 0:
		summary = fmt.Sprintf(
			`%s leads, but requests get ERROR until there is a policy: run "quorumgate policy apply FILE".`,
			status.Leader,
		)
	case len(findings) == 0:
		summary = fmt.Sprintf("Healthy: %s leads.", status.Leader)
	case reachableVoterCount == quorumSize:
		summary = fmt.Sprintf("Degraded: %s leads, and losing one more voter would stop decisions.", status.Leader)
	default:
		summary = fmt.Sprintf("Degraded: %s leads.", status.Leader)
	}
	return append([]string{summary}, findings...)
}

func haveDiverged(a, b api.NodeStatus) bool {
	digestsDiffer := func(x, y string) bool { return x != "" && y != "" && x != y }
	return (a.AppliedIndex == b.AppliedIndex && digestsDiffer(a.HistoryDigest, b.HistoryDigest)) ||
		(a.StateIndex == b.StateIndex && digestsDiffer(a.StateDigest, b.StateDigest))
}
