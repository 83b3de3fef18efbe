package comparison

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorumgate/quorumgate/jepsen/history"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const policyFormat = `version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: %d, refill: %d/s}
`

// NewQuorumgate returns a System of three nodes with default settings. binary must have been built with the tag
// `faults`. Callers use the two followers, which survive like the Redis front end.
func NewQuorumgate(binary string) System {
	return System{"quorumgate", func(ctx context.Context, dir string, _ Scenario) (*runningSystem, error) {
		ctx, cancel := context.WithTimeout(ctx, testbed.DefaultTimeout)
		defer cancel()
		cluster, err := testbed.Start(ctx, testbed.Options{
			Binary: binary, Dir: dir, Policy: fmt.Appendf(nil, policyFormat, CapacityUnits, refillPerSecond),
			Recorder: history.NewRecorder(0, history.Policy{}),
		})
		if err != nil {
			return nil, err
		}
		leader, leaderErr := cluster.Cluster.WaitForLeader(ctx)
		token, tokenErr := cluster.Cluster.Directory().ReadGatewayToken()
		if err := errors.Join(leaderErr, tokenErr); err != nil {
			return nil, errors.Join(err, cluster.Close())
		}
		s := &runningSystem{
			token:      token,
			network:    cluster.Proxies,
			leader:     leader.Name,
			killLeader: leader.Kill,
			stop:       func() { cluster.Close() },
		}
		for _, node := range cluster.Cluster.Nodes() {
			if node != leader {
				s.urls, s.followers = append(s.urls, node.URL), append(s.followers, node.Name)
			}
		}
		return s, nil
	}}
}
