package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/loadgen"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/ops/gateways"
)

// operationTimeout bounds a start, a restart or a command.
const operationTimeout = 3 * time.Minute

const policyFormat = `version: 1
idempotency_window: %dms
tiers:
  - {name: free, limits: [%s]}
`

// formatBucketLimit returns the YAML of a limit that admits every request, with any extra keys.
func formatBucketLimit(name, keys string) string {
	return fmt.Sprintf("{%sname: %s, capacity: %d, refill: %d/s}", keys, name, capacityUnits, refillPerSecond)
}

func (s setup) buildPolicy() []byte {
	policy := fmt.Appendf(nil, policyFormat, s.window.Milliseconds(), cmp.Or(s.limits, formatBucketLimit("base", "")))
	if s.rules {
		policy = append(policy, buildHundredRules()...)
	}
	return policy
}

// quorumgate is a cluster of three nodes.
type quorumgate struct {
	*localcluster.Cluster
	token       string
	provider    *identityProvider
	credentials map[credential][]string
	nginx       *nginx
}

func (r *runner) startQuorumgate(ctx context.Context, s setup, dir string) (_ system, err error) {
	q := &quorumgate{credentials: map[credential][]string{}}
	defer func() {
		if err != nil {
			q.stop()
		}
	}()
	options := localcluster.Options{
		Binary:     r.binary,
		Dir:        dir,
		Policy:     s.buildPolicy(),
		ServeFlags: r.serveFlags,
		TLS:        s.tls,
	}
	if r.suite == "headline" || r.suite == "paths" {
		options.ServeFlags = slices.Concat([]string{"--snapshot-bytes", r.snapshotBytes}, r.serveFlags)
	}
	if s.gate {
		trust, err := gateways.Files.ReadFile("nginx/policy.yaml")
		if err != nil {
			return nil, err
		}
		if q.provider, err = startIdentityProvider(); err != nil {
			return nil, err
		}
		options.Policy = fmt.Appendf(append(options.Policy, trust...), gatePolicyFormat, q.provider.URL)
	}
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	if q.Cluster, err = localcluster.Start(ctx, options); err != nil {
		return nil, err
	}
	q.token, err = q.Directory().ReadGatewayToken()
	return q, err
}

func (q *quorumgate) findLeader(ctx context.Context) (*localcluster.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return q.WaitForLeader(ctx)
}

func (q *quorumgate) buildTarget(ctx context.Context, t traffic) (loadgen.Target, error) {
	node, leaderErr := q.findLeader(ctx)
	authority, authorityErr := q.Directory().ReadCAPool()
	template, err := t.buildConsumeTemplate(q.token)
	if err = errors.Join(leaderErr, authorityErr, err); err != nil {
		return nil, err
	}
	if t.library {
		return callClient(q.Client(), template), nil
	}
	if nodes := q.Nodes(); t.toFollower {
		node = nodes[(slices.Index(nodes, node)+1)%len(nodes)]
	}
	target := &loadgen.HTTPTarget{URLs: []string{node.URL}, RootCAs: authority, Template: template}
	if t.throughNginx {
		if q.nginx, err = startNginx(ctx, q); err != nil {
			return nil, err
		}
		target.URLs = []string{"http://" + q.nginx.address}
	}
	if t.credential != 0 {
		target.Template, err = q.buildGateTemplate(ctx, t)
	}
	return target, err
}

func callClient(gateway *client.Client, template *loadgen.ConsumeTemplate) loadgen.FuncTarget {
	return func(id loadgen.DecisionID) (bool, error) {
		verdict, err := gateway.Consume(context.Background(), template.BuildRequest(id))
		if _, denied := errors.AsType[*client.DeniedError](err); denied {
			return false, nil
		}
		return verdict.Allowed, err
	}
}

func (q *quorumgate) listPIDs() (pids []int) {
	for _, node := range q.Nodes() {
		pids = append(pids, node.PID())
	}
	if q.nginx != nil {
		pids = append(pids, q.nginx.process.Pid)
	}
	return pids
}

func (q *quorumgate) fetchStateSummary(ctx context.Context) (stateSummary, error) {
	status, err := q.AdminClient().Status(ctx)
	for _, node := range status.Nodes {
		if node.Name == status.Leader {
			return stateSummary{node.Buckets + node.Requests, node.SnapshotIndex}, nil
		}
	}
	return stateSummary{}, cmp.Or(err, errors.New("the cluster has no leader"))
}

// measureRestart kills every node, and returns the time until all are ready and a request is decided.
func (q *quorumgate) measureRestart(ctx context.Context) (time.Duration, error) {
	for _, node := range q.Nodes() {
		if err := node.Kill(); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	start := time.Now()
	if err := q.StartAll(ctx); err != nil {
		return 0, err
	}
	_, err := q.Client().Consume(ctx, client.Request{TenantID: tenant, CostUnits: 1})
	return time.Since(start), err
}

func (q *quorumgate) stop() {
	if q.nginx != nil {
		q.nginx.stop()
	}
	if q.Cluster != nil {
		q.Kill()
	}
	if q.provider != nil {
		q.provider.Close()
	}
}
