package redisgate

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

func startGate(t *testing.T, replicas int, args ...string) (*Gate, Group) {
	t.Helper()
	if _, err := exec.LookPath(Program); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%s is not installed", Program)
	}
	group, err := StartGroup(t.Context(), t.TempDir(), replicas, args...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(group.Stop)
	client := NewClient(group[0].Address)
	t.Cleanup(func() { client.Close() })
	return &Gate{Redis: client, CapacityUnits: 1000, RefillPerSecond: 1, Window: time.Hour}, group
}

func decide(t *testing.T, gate *Gate, principal, id string, cost int64) Verdict {
	t.Helper()
	verdicts, err := gate.Decide(
		t.Context(),
		api.ConsumeRequest{TenantID: "t", PrincipalID: principal, RequestID: id, CostUnits: cost},
	)
	if err != nil {
		t.Fatal(err)
	}
	return verdicts[0]
}

func TestScriptLimitsRefillsAndReplays(t *testing.T) {
	gate, _ := startGate(t, 0)
	gate.RefillPerSecond = 3
	first := decide(t, gate, "a", "1", 900)
	if !first.Allowed || first.RemainingMilliunits != 100_000 || first.Replayed {
		t.Fatalf("first request: %+v", first)
	}
	// The balance is exact in the script's own clock, regardless of how long each step takes.
	refilled := func(v Verdict) int64 { return 100_000 + 3*(v.DecidedAtMs-first.DecidedAtMs) }
	denied := first
	for i := 0; denied.DecidedAtMs < first.DecidedAtMs+5; i++ {
		denied = decide(t, gate, "a", "denied"+strings.Repeat("x", i), 900)
		expectedWaitMs := (900_000 - refilled(denied) + 2) / 3
		if denied.Allowed || denied.RemainingMilliunits != refilled(denied) || denied.RetryAfterMs != expectedWaitMs {
			t.Fatalf("over the limit: %+v, expected %d left and a wait of %d", denied, refilled(denied), expectedWaitMs)
		}
	}
	expected := first
	expected.Replayed = true
	if actual := decide(t, gate, "a", "1", 900); actual != expected {
		t.Errorf("replay: %+v, expected %+v", actual, expected)
	}
	if actual := decide(t, gate, "a", "denied", 900); actual.Allowed || !actual.Replayed {
		t.Errorf("replay of a denial: %+v", actual)
	}
	if actual := decide(
		t,
		gate,
		"a",
		"2",
		100,
	); !actual.Allowed ||
		actual.RemainingMilliunits != refilled(actual)-100_000 {
		t.Errorf("a replay or a denial was charged: %+v", actual)
	}
	if actual := decide(t, gate, "b", "1", 1000); !actual.Allowed || actual.Replayed {
		t.Errorf("another principal: %+v", actual)
	}
}

func TestRecordsExpireAndBucketsStopAtCapacity(t *testing.T) {
	gate, _ := startGate(t, 0)
	gate.Window, gate.RefillPerSecond = 20*time.Millisecond, 1_000_000
	first := decide(t, gate, "a", "1", 400)
	again := decide(t, gate, "a", "1", 400)
	for again.Replayed {
		again = decide(t, gate, "a", "1", 400)
	}
	if again.DecidedAtMs-first.DecidedAtMs < 10 || again.RemainingUnits != 600 {
		t.Errorf("after the window: %+v, the first being %+v", again, first)
	}
}

const (
	single = `{"tenant_id":"t","request_id":"1","cost_units":600}`
	batch  = `{"requests":[{"tenant_id":"u","request_id":"1","cost_units":600},` +
		`{"tenant_id":"u","request_id":"2","cost_units":600}]}`
)

func post(gate *Gate, token, path, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	recorder := httptest.NewRecorder()
	gate.Handler("secret").ServeHTTP(recorder, request)
	return recorder
}

func TestFrontUsesQuorumgateJSON(t *testing.T) {
	gate, _ := startGate(t, 0)
	if actual := post(gate, "wrong", api.PathConsume, single); actual.Code != http.StatusUnauthorized {
		t.Errorf("wrong token: %d", actual.Code)
	}
	var response api.BatchResponse
	actual := post(gate, "secret", api.PathConsumeBatch, batch)
	if err := json.Unmarshal(actual.Body.Bytes(), &response, json.RejectUnknownMembers(true)); err != nil {
		t.Fatal(err)
	}
	if d := response.Decisions; len(d) != 2 || d[0].Status != 200 || d[0].RemainingUnits != 400 || d[1].Status != 429 ||
		d[1].Outcome != api.OutcomeFail {
		t.Errorf("batch: %s", actual.Body)
	}
}

func TestDurableFrontWaitsForAReplica(t *testing.T) {
	gate, group := startGate(t, 2, Durable...)
	gate.WaitReplicas = 1
	for _, server := range group {
		client := NewClient(server.Address)
		settings, err := client.ConfigGet(t.Context(), "append*").Result()
		client.Close()
		if err != nil || settings["appendonly"] != "yes" || settings["appendfsync"] != "always" {
			t.Fatalf("%s does not sync every write: %v, %v", server.Address, settings, err)
		}
	}
	expect := func(when string, status int) {
		t.Helper()
		for path, body := range map[string]string{api.PathConsume: single, api.PathConsumeBatch: batch} {
			body = strings.ReplaceAll(body, `"tenant_id":"`, `"tenant_id":"`+when)
			if actual := post(gate, "secret", path, body); actual.Code != status {
				t.Errorf("%s, %s: %d %s, expected %d", when, path, actual.Code, actual.Body, status)
			}
		}
	}
	pause := func(server *Server) {
		t.Helper()
		var status syscall.WaitStatus
		if err := server.Process.Signal(syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		if _, err := syscall.Wait4(server.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil {
			t.Fatal(err)
		}
	}
	pause(group[1])
	expect("one replica paused", http.StatusOK)
	pause(group[2])
	gate.WaitTimeout = 100 * time.Millisecond
	expect("both replicas paused", http.StatusServiceUnavailable)
}
