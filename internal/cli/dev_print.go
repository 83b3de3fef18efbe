package cli

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func (d *devCluster) printInstructions() {
	table := tabwriter.NewWriter(d.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table)
	for _, node := range d.Nodes() {
		role := "follower"
		if node == d.leader {
			role = "leader"
		}
		fmt.Fprintf(table, "  %s\t%s\tpid %d\t%s\t%s\n", node.Name, node.URL, node.PID(), role, node.LogPath)
	}
	table.Flush()
	fmt.Fprintf(d.out, "\nReady, with policy version %d. Repeat this request until 200 turns into 429:\n",
		d.policy.Version)
	d.printCurlCommand()
	fmt.Fprintf(d.out, "Watch it in the console. The link contains the admin token:\n\n  %s\n\n", d.buildConsoleURL())
	fmt.Fprintf(d.out, "Then kill the leader and repeat the request. The quota stays consumed:\n\n"+
		"  kill -9 %d\n\nCtrl-C stops the cluster.\n", d.leader.PID())
}

// buildConsoleURL returns the console's URL with the admin token in the fragment, which browsers do not send to
// the server.
func (d *devCluster) buildConsoleURL() string {
	return d.curlTarget.URL + api.PathConsole + "#token=" + url.QueryEscape(d.adminToken)
}

// printCurlCommand prints a curl command that targets a follower, so that it still works after the leader is
// killed. The command uses only POSIX sh features; dash has no $RANDOM.
func (d *devCluster) printCurlCommand() {
	d.curlTarget = d.leader
	for _, node := range d.Nodes() {
		if node != d.leader && node.Running() {
			d.curlTarget = node
			break
		}
	}
	const newID = `$(od -An -N8 -tx1 /dev/urandom | tr -dc 0-9a-f)`
	fmt.Fprintf(d.out, `
  curl -sSi -w '\n' --noproxy '*' %s/v1/consume `+
		`-H "Authorization: Bearer $(cat %s)" -H 'Content-Type: application/json' `+
		`-d '{"tenant_id":"demo","principal_id":"alice","cost_units":%d,"request_id":"'"%s"'"}'

`, d.curlTarget.URL, quoteForShell(d.Directory().TokenPath(api.TokenGateway)), computeDemoCost(d.policy), newID)
}

// computeDemoCost returns a cost with which a new caller exhausts the first tier's smallest limit in about three
// requests.
func computeDemoCost(p *policy.Policy) int64 {
	var minCapacity int64
	for _, limit := range p.Tiers[0].Limits {
		if limit.Counts == policy.CountsCost && limit.Applies("", "") &&
			(minCapacity == 0 || limit.CapacityUnits < minCapacity) {
			minCapacity = limit.CapacityUnits
		}
	}
	return max(1, minCapacity/3)
}

var shellSafePattern = regexp.MustCompile(`^[\w./-]+$`)

func quoteForShell(word string) string {
	if shellSafePattern.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
