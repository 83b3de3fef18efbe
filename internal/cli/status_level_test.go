package cli

import (
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/api"
)

func TestStatusListsMembersThatBlockLevelUpgrade(t *testing.T) {
	upgraded := api.NodeStatus{Name: "n1", Member: true, Level: 2, ClusterLevel: 1}
	status := api.Status{Nodes: []api.NodeStatus{
		upgraded, {Name: "n2", Member: true, Level: 1}, {Name: "n3", Member: true}, {Name: "n4"},
	}}
	var output strings.Builder
	printPendingLevel(&output, status)
	if actual := output.String(); !strings.Contains(actual, "at level 1.") ||
		!strings.HasSuffix(actual, ": n2, n3.\n") {
		t.Errorf("a half-upgraded cluster printed %q", actual)
	}
	status.Nodes[0].ClusterLevel = 2
	output.Reset()
	if printPendingLevel(&output, status); output.Len() > 0 {
		t.Errorf("a cluster at the highest level printed %q", output.String())
	}
}
