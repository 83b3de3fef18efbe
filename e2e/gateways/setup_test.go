package gateways_test

import (
	"crypto/rand"
	"errors"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const (
	capacityUnits = 1000
	chatUnits     = 100
	tenant        = "acme"
)

// The base limit refills too slowly to affect a test, so balances show every charge.
const testPolicy = `version: 1
tiers:
  - name: free
    limits:
      - {name: base, capacity: 1000, refill: 1/24h}
      - {name: pace, routes: [paced], counts: requests, capacity: 1, refill: 2/s}
      - {name: queue, routes: [queued], counts: requests, algorithm: leaky_bucket, capacity: 2, refill: 1/5s}
  - name: pro
    limits:
      - {name: base, capacity: 2000, refill: 1/24h}
routes:
  - name: chat
    match: {host: 127.0.0.1, method: POST, path: /v1/chat/completions}
    tenant: public
    cost: {api: openai_chat, default: 100}
  - {name: paced, match: {path: /v1/paced}, cost: 1}
  - {name: queued, match: {path: /v1/queued}, cost: 1}
  - {name: private, match: {path: /v1/private}, require_identity: true, cost: 1}
  - {name: huge, match: {path: /v1/huge}, cost: 1001}
`

// deployment is a gateway with its cluster and backend.
type deployment struct {
	kind    gatewaytest.Kind
	cluster *localcluster.Cluster
	backend *gatewaytest.Backend
	*gatewaytest.Gateway
}

var allKinds = []gatewaytest.Kind{gatewaytest.Caddy, gatewaytest.Traefik, gatewaytest.Nginx, gatewaytest.Envoy}

// startClusterAndBackend returns a deployment that has no gateway yet.
func startClusterAndBackend(t *testing.T, kind gatewaytest.Kind) deployment {
	cluster := gatewaytest.StartCluster(t, kind, testPolicy)
	return deployment{kind: kind, cluster: cluster, backend: gatewaytest.StartBackend(t)}
}

// withNewGateway returns a copy of s with a new gateway of the same kind, on the same cluster and backend.
func (s deployment) withNewGateway(t *testing.T, options gatewaytest.Options) deployment {
	options.Cluster, options.Backend = s.cluster, s.backend.Address
	s.Gateway = gatewaytest.Start(t, s.kind, options)
	return s
}

func (s deployment) sendsBody() bool {
	return s.kind == gatewaytest.Traefik || s.kind == gatewaytest.Envoy
}

// user is an end client with a key and a full allowance.
type user struct {
	t          *testing.T
	deployment deployment
	key        client.CreatedKey
	sdk        openai.Client
	// probeUnits is the number of units that fetchSpentUnits itself has consumed.
	probeUnits int64
}

func (s deployment) newUser(t *testing.T) *user {
	key, err := s.cluster.AdminClient().CreateKey(clustertest.NewContext(t), tenant, rand.Text())
	if err != nil {
		t.Fatal(err)
	}
	return &user{t: t, deployment: s, key: key, sdk: openai.NewClient(
		option.WithBaseURL(s.URL+"/v1/"),
		option.WithAPIKey(key.Secret),
		option.WithMaxRetries(0),
		option.WithRequestTimeout(clustertest.WaitTimeout),
	)}
}

func (u *user) sendChat(maxTokens int64, options ...option.RequestOption) error {
	params := openai.ChatCompletionNewParams{
		Model:    "small",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi")},
	}
	if maxTokens > 0 {
		params.MaxCompletionTokens = openai.Int(maxTokens)
	}
	completion, err := u.sdk.Chat.Completions.New(u.t.Context(), params, options...)
	if err == nil && len(completion.Choices) != 1 {
		return errors.New("the response is not from the backend: " + completion.RawJSON())
	}
	return err
}

func (u *user) sendPost(path string, options ...option.RequestOption) error {
	return u.sdk.Post(u.t.Context(), path, []byte("{}"), nil, options...)
}

func (u *user) requireNoError(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

// sdkError is a rejection as the OpenAI SDK parsed it.
type sdkError struct {
	header             http.Header
	errorType, message string
}

func (u *user) expectRejection(err error, status int, code string) sdkError {
	u.t.Helper()
	rejection, ok := errors.AsType[*openai.Error](err)
	if !ok || rejection.StatusCode != status || rejection.Code != code || rejection.Message == "" {
		u.t.Fatalf("expected %d %s, actual %v", status, code, err)
	}
	return sdkError{rejection.Response.Header, rejection.Type, rejection.Message}
}

func (u *user) expectServerError(err error) {
	u.t.Helper()
	if rejection, ok := errors.AsType[*openai.Error](err); !ok ||
		rejection.StatusCode < http.StatusInternalServerError {
		u.t.Fatalf("expected a 5xx, actual %v", err)
	}
}

// fetchSpentUnits returns the units charged for the user's requests.
func (u *user) fetchSpentUnits() int64 {
	u.t.Helper()
	request := client.Request{TenantID: tenant, PrincipalID: u.key.PrincipalID, CostUnits: 1}
	verdict, err := u.deployment.cluster.Client().Consume(clustertest.NewContext(u.t), request)
	if err != nil {
		u.t.Fatal(err)
	}
	u.probeUnits++
	return capacityUnits - verdict.RemainingUnits - u.probeUnits
}

func (u *user) expectSpentUnits(units int64) {
	u.t.Helper()
	if actual := u.fetchSpentUnits(); actual != units {
		u.t.Errorf("charged %d units, expected %d", actual, units)
	}
}

// expectBackendRequests registers a cleanup that fails the test unless count more requests reached the backend.
func (s deployment) expectBackendRequests(t *testing.T, count int) {
	before := len(s.backend.Requests())
	t.Cleanup(func() {
		if actual := len(s.backend.Requests()) - before; actual != count {
			t.Errorf("%d requests reached the backend, expected %d", actual, count)
		}
	})
}

func (s deployment) lastBackendRequest() gatewaytest.RecordedRequest {
	received := s.backend.Requests()
	return received[len(received)-1]
}
