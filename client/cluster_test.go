package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

// A unit takes a day to refill, so the remaining units show exactly what was charged.
const (
	capacity = 1_000_000
	policy   = `version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000000, refill: 1/24h}
`
)

func connectClient(t testing.TB, cluster *localcluster.Cluster) *client.Client {
	t.Helper()
	token, err := cluster.Directory().ReadGatewayToken()
	if err != nil {
		t.Fatal(err)
	}
	limiter, err := client.New(
		client.Config{Endpoints: cluster.Directory().URLs(), Token: token, Timeout: 30 * time.Second},
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(limiter.Close)
	return limiter
}

func TestClientWithRealCluster(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{Policy: []byte(policy)})
	limiter := connectClient(t, cluster)
	t.Run("merged calls keep their own outcomes", func(t *testing.T) { testMergedCalls(t, limiter) })
	t.Run("middleware", func(t *testing.T) { testMiddleware(t, limiter) })
	t.Run("leader paused", func(t *testing.T) {
		paused := testLeaderFault(t, cluster, limiter, (*localcluster.Node).Pause)
		if err := errors.Join(paused.Resume(), cluster.WaitReady(clustertest.NewContext(t))); err != nil {
			t.Fatal(err)
		}
	})
	t.Run("leader killed", func(t *testing.T) { testLeaderFault(t, cluster, limiter, (*localcluster.Node).Kill) })
}

// testLeaderFault injects a fault into the leader under load. No call may fail, and each call must see a
// balance one lower than another's.
func testLeaderFault(
	t *testing.T,
	cluster *localcluster.Cluster,
	limiter *client.Client,
	injectFault func(*localcluster.Node) error,
) *localcluster.Node {
	ctx := clustertest.NewContext(t)
	request := client.Request{TenantID: "acme", PrincipalID: t.Name(), CostUnits: 1}
	var stop atomic.Bool
	var calls atomic.Int64
	var balances sync.Map
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for !stop.Load() {
				verdict, err := limiter.Consume(ctx, request)
				if err != nil {
					t.Errorf("a call failed: %v", err)
					return
				}
				if _, seen := balances.LoadOrStore(verdict.RemainingUnits, true); seen {
					t.Errorf("two calls left %d units", verdict.RemainingUnits)
				}
				calls.Add(1)
			}
		})
	}
	awaitMoreCalls := func() {
		for goal := calls.Load() + 500; calls.Load() < goal && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
	}
	awaitMoreCalls()
	leader, err := cluster.WaitForLeader(ctx)
	if err == nil {
		err = injectFault(leader)
	}
	awaitMoreCalls()
	stop.Store(true)
	callers.Wait()
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := limiter.Consume(ctx, request)
	if charged := capacity - verdict.RemainingUnits; err != nil || charged != calls.Load()+1 {
		t.Errorf("%d calls were charged %d units (%v)", calls.Load()+1, charged, err)
	}
	return leader
}

func testMergedCalls(t *testing.T, limiter *client.Client) {
	var callers sync.WaitGroup
	for i := range int64(200) {
		callers.Go(func() {
			request := client.Request{TenantID: "acme", PrincipalID: client.NewRequestID(), CostUnits: i + 1}
			expected := ""
			switch i % 4 {
			case 1:
				request.PrincipalID, expected = "line\nbreak", client.ProblemBadInput
			case 2:
				request.CostUnits, expected = capacity+1, client.ProblemNeverFits
			}
			verdict, err := limiter.Consume(t.Context(), request)
			if expected == "" {
				if err != nil || verdict.RemainingUnits != capacity-request.CostUnits {
					t.Errorf("%+v: actual %+v, %v", request, verdict, err)
				}
			} else if problem, ok := errors.AsType[*client.ProblemError](err); !ok || problem.Type != expected {
				t.Errorf("%+v: actual %v, expected %s", request, err, expected)
			}
		})
	}
	callers.Wait()
}

func testMiddleware(t *testing.T, limiter *client.Client) {
	handler := limiter.Middleware(func(*http.Request) (client.Request, error) {
		return client.Request{TenantID: "acme", PrincipalID: "middleware", CostUnits: capacity}, nil
	})(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	for _, expected := range []int{http.StatusAccepted, http.StatusTooManyRequests} {
		actual := httptest.NewRecorder()
		handler.ServeHTTP(actual, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil))
		if actual.Code != expected {
			t.Errorf("actual %d %s, expected %d", actual.Code, actual.Body, expected)
		}
	}
}

func TestClientImportsNoServerCode(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil || !strings.Contains(string(output), "api") {
		t.Fatalf("%s: %v", output, err)
	}
	for dependency := range strings.FieldsSeq(string(output)) {
		if !strings.HasPrefix(dependency, "github.com/go-json-experiment/json") &&
			!strings.HasSuffix(dependency, "quorumgate/api") && !strings.HasSuffix(dependency, "quorumgate/client") &&
			!strings.HasSuffix(dependency, "quorumgate/api/sdkerror") {
			t.Errorf("the client depends on %s", dependency)
		}
	}
}

// BenchmarkConsume is for profiling the client: the nodes are other processes.
func BenchmarkConsume(b *testing.B) {
	limiter := connectClient(b, clustertest.Start(b, localcluster.Options{Policy: []byte(policy)}))
	b.SetParallelism(max(256/runtime.GOMAXPROCS(0), 1))
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for i := 0; pb.Next(); i++ {
			request := client.Request{TenantID: "acme", PrincipalID: strconv.Itoa(i % 10_000), CostUnits: 1}
			if _, err := limiter.Consume(b.Context(), request); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
