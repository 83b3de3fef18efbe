package comparison

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/benchmarks/redisgate"
	"github.com/quorumgate/quorumgate/jepsen/proxy"
	"github.com/quorumgate/quorumgate/jepsen/testbed"
)

const (
	groupName     = "gate"
	replicaCount  = 2
	sentinelCount = 3
	// downAfterMs is far below Sentinel's default of 30 s. At quorumgate's 300 ms, Sentinel also declares the new
	// primary down and fails over again. That loses hundreds of extra writes and would make the comparison unfair.
	downAfterMs = "1200"
	// After a split vote, Sentinel waits twice this long.
	failoverTimeoutMs = "2000"
)

// Redis is the usual configuration, with asynchronous replication.
var Redis = System{"Redis", func(ctx context.Context, dir string, s Scenario) (*runningSystem, error) {
	return startRedis(ctx, dir, s, 0, nil)
}}

// DurableRedis syncs every write, and responds only after a replica has acknowledged it.
var DurableRedis = System{
	"Redis, WAIT 1 and fsync",
	func(ctx context.Context, dir string, s Scenario) (*runningSystem, error) {
		return startRedis(ctx, dir, s, 1, redisgate.Durable)
	},
}

// redisDeployment is the set of processes of one Redis system.
type redisDeployment struct {
	dir     string
	network *proxy.Network
	servers redisgate.Group
	// advertisedAddress is the address at which replicas and Sentinels reach the primary, servers[0].
	advertisedAddress string
	sentinelAddrs     []string
}

func startRedis(
	ctx context.Context,
	dir string,
	scenario Scenario,
	waitReplicas int,
	args []string,
) (*runningSystem, error) {
	logging.Disable() // The client would print every failed dial.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	d := &redisDeployment{dir: dir, network: proxy.New(0)}
	if err := d.start(ctx, scenario, args); err != nil {
		d.stop()
		return nil, err
	}
	primary := d.servers[0]
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: groupName, SentinelAddrs: d.sentinelAddrs, PoolSize: workerCount, Protocol: 2,
		// The lag applies only between servers. The front end connects to the primary directly.
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == d.advertisedAddress {
				address = primary.Address
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	})
	gate := &redisgate.Gate{
		Redis:           client,
		CapacityUnits:   CapacityUnits,
		RefillPerSecond: refillPerSecond,
		Window:          time.Minute,
		WaitReplicas:    waitReplicas,
	}
	token := rand.Text()
	frontEnd := httptest.NewServer(gate.Handler(token))
	return &runningSystem{
		urls:            []string{frontEnd.URL},
		token:           token,
		network:         d.network,
		leader:          "primary",
		followers:       []string{"others"},
		killLeader:      func() error { primary.Stop(); return nil },
		stop:            func() { client.Close(); frontEnd.Close(); d.stop() },
		describeAnomaly: d.describeExtraFailovers,
	}, nil
}

func (d *redisDeployment) stop() {
	d.servers.Stop()
	d.network.Close()
}

// describeExtraFailovers returns a note if Sentinel did not fail over exactly once, because the losses of a second
// failover are caused by these settings.
func (d *redisDeployment) describeExtraFailovers() string {
	logs, _ := filepath.Glob(filepath.Join(d.dir, "*", "redis.log"))
	promotions := 0
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		promotions += bytes.Count(text, []byte("+promoted-slave"))
	}
	if promotions != 1 {
		return fmt.Sprintf(" (Sentinel promoted %d replicas in one round)", promotions)
	}
	return ""
}

func (d *redisDeployment) startServer(ctx context.Context, args ...string) (*redisgate.Server, error) {
	server, err := redisgate.StartServer(ctx, filepath.Join(d.dir, fmt.Sprint("redis", len(d.servers))), args...)
	if err == nil {
		d.servers = append(d.servers, server)
	}
	return server, err
}

func (d *redisDeployment) start(ctx context.Context, scenario Scenario, args []string) error {
	primary, err := d.startServer(ctx, args...)
	if err != nil {
		return err
	}
	if d.advertisedAddress = primary.Address; scenario.lag > 0 {
		d.network.Register("primary", primary.Address)
		if d.advertisedAddress, err = d.network.StartRelay("others", primary.Address); err != nil {
			return err
		}
	}
	host, port, err := net.SplitHostPort(d.advertisedAddress)
	for i := 0; i < replicaCount && err == nil; i++ {
		_, err = d.startServer(ctx, slices.Concat(args, []string{"--replicaof", host, port})...)
	}
	if err != nil {
		return err
	}
	if err := waitForReplicas(ctx, primary); err != nil {
		return err
	}
	var sentinels []*redis.SentinelClient
	for range sentinelCount {
		server, err := d.startServer(ctx, "--sentinel")
		if err != nil {
			return err
		}
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: server.Address})
		defer sentinel.Close()
		sentinels, d.sentinelAddrs = append(sentinels, sentinel), append(d.sentinelAddrs, server.Address)
		err = errors.Join(
			sentinel.Monitor(ctx, groupName, host, port, fmt.Sprint(sentinelCount/2+1)).Err(),
			sentinel.Set(ctx, groupName, "down-after-milliseconds", downAfterMs).Err(),
			sentinel.Set(ctx, groupName, "failover-timeout", failoverTimeoutMs).Err())
		if err != nil {
			return err
		}
	}
	return waitForSentinels(ctx, sentinels)
}

func waitForReplicas(ctx context.Context, primary *redisgate.Server) error {
	client := redisgate.NewClient(primary.Address)
	defer client.Close()
	probe := redisgate.Gate{
		Redis:           client,
		CapacityUnits:   1,
		RefillPerSecond: 1,
		Window:          time.Second,
		WaitReplicas:    replicaCount,
	}
	return testbed.WaitUntil(ctx, "the Redis replicas to acknowledge a write", func() error {
		_, err := probe.Decide(ctx, api.ConsumeRequest{TenantID: "probe", RequestID: rand.Text(), CostUnits: 1})
		return err
	})
}

func waitForSentinels(ctx context.Context, sentinels []*redis.SentinelClient) error {
	return testbed.WaitUntil(ctx, "the Sentinels to discover each other and the replicas", func() error {
		for _, sentinel := range sentinels {
			primaryInfo, err := sentinel.Master(ctx, groupName).Result()
			if err != nil {
				return err
			}
			if primaryInfo["num-slaves"] != fmt.Sprint(replicaCount) ||
				primaryInfo["num-other-sentinels"] != fmt.Sprint(sentinelCount-1) {
				return fmt.Errorf("a Sentinel reports %v", primaryInfo)
			}
		}
		return nil
	})
}
