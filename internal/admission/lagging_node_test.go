package admission_test

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const chatRoute = "routes: [{name: chat, match: {path: /chat}, %s}]\n"

// The expected values of assertOutcome for errors.
var (
	unauthenticated     = formatCode(admission.CodeIdentityRequired)
	malformedBody       = formatCode(admission.CodeMalformedBody)
	invalidInput        = formatCode(admission.CodeInvalidInput)
	idReused            = formatCode(admission.CodeIDReused)
	providerUnavailable = formatCode(admission.CodeProviderUnavailable)
	overloaded          = formatCode(admission.CodeOverloaded)
)

func formatCode(code admission.ErrorCode) string { return fmt.Sprint("error code ", code) }

// laggingNode is a Cluster with a real state machine. Its View advances only after a
// read barrier or a stale proposal.
type laggingNode struct {
	t             *testing.T
	controller    *admission.Controller
	signingKey    ed25519.PrivateKey
	policyVersion int
	timeout       time.Duration
	// extraLimits and gatewaySettings are YAML fragments of the next policy.
	extraLimits, gatewaySettings string

	mu           sync.Mutex
	state        *fsm.State
	view         *fsm.View
	errorRecords []ledger.ErrorRecord
	// entryCount is the number of log entries applied.
	entryCount int
}

func newLaggingNode(t *testing.T, policySuffix string) *laggingNode {
	return newLaggingNodeAtLevel(t, fsm.MaxLevel, policySuffix)
}

// newLaggingNodeAtLevel returns a node whose controller has no delay slots.
func newLaggingNodeAtLevel(t *testing.T, level uint64, policySuffix string) *laggingNode {
	signingKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	n := &laggingNode{t: t, state: fsm.New(), signingKey: signingKey, timeout: time.Hour}
	publicKeys := []ed25519.PublicKey{signingKey.Public().(ed25519.PublicKey)}
	n.applyChange(fsm.Change{Kind: fsm.Bootstrap, PolicyKeys: publicKeys})
	n.applyChange(fsm.Change{Kind: fsm.RaiseLevel, Level: level})
	n.setPolicy(policySuffix)
	n.view = n.state.View()
	n.controller = admission.New(admission.Options{Cluster: n, ErrorLog: n, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(n.controller.Close)
	return n
}

func (n *laggingNode) View() *fsm.View {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

func (n *laggingNode) FetchLatestView() (*fsm.View, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.view = n.state.View()
	return n.view, nil
}

func (n *laggingNode) HasRequestRecord(request *fsm.Request) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state.HasRequestRecord(request)
}

func (n *laggingNode) HasKeyTombstone(secretSHA256 *fsm.Digest) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state.HasKeyTombstone(secretSHA256)
}

func (n *laggingNode) CountDroppedErrors(count int) { n.t.Errorf("%d errors were not recorded", count) }

func (n *laggingNode) RecordErrors(_ int, nextRecord func() ledger.ErrorRecord) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.errorRecords = append(n.errorRecords, nextRecord())
}

func (n *laggingNode) Tokens() fsm.TokenSet   { return n.View().Tokens }
func (*laggingNode) NotReadyReason() string   { return "" }
func (*laggingNode) NowMs() int64             { return 0 }
func (n *laggingNode) NewDeadline() time.Time { return time.Now().Add(n.timeout) }

func (n *laggingNode) Submit(deadline time.Time, build func(*fsm.View) fsm.Proposal) (cluster.SubmitResult, error) {
	for {
		proposal := build(n.View())
		if time.Now().After(deadline) {
			return cluster.SubmitResult{}, &cluster.UnavailableError{Reason: "no quorum"}
		}
		if results := n.applyProposal(proposal); results[0].Status != fsm.Stale {
			return cluster.SubmitResult{Results: results}, nil
		}
	}
}

func (n *laggingNode) applyProposal(proposal fsm.Proposal) []fsm.Result {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entryCount++
	proposal.DeadlineMs = 2
	entry := proposal.Append(fsm.AppendEntryHeader(nil, fsm.Timestamp{ClusterMs: 1}))
	results, err := n.state.Apply(entry, nil, func(*fsm.Record) {})
	if err != nil {
		panic(err)
	}
	if results[0].Status == fsm.Stale {
		n.view = n.state.View()
	}
	return results
}

func (n *laggingNode) applyChange(change fsm.Change) {
	n.t.Helper()
	proposal := fsm.Proposal{Revision: math.MaxUint64}
	proposal.AddChange(&change)
	if result := n.applyProposal(proposal)[0]; result.Status != fsm.Done {
		n.t.Fatalf("the change was rejected: %+v", result)
	}
}

func (n *laggingNode) setPolicy(policySuffix string) {
	n.t.Helper()
	n.policyVersion++
	envelope, err := policy.Sign(fmt.Appendf(nil, `version: %d
tiers: [{name: free, limits: [{name: base, capacity: 100, refill: 1/24h}%s]}]
gateways: {edge: {request_id_header: X-Request-Id%s}}
%s`, n.policyVersion, n.extraLimits, n.gatewaySettings, policySuffix), n.signingKey)
	if err != nil {
		n.t.Fatal(err)
	}
	n.applyChange(fsm.Change{Kind: fsm.SetPolicy, Envelope: envelope})
}

// addKey adds an API key whose id and principal equal secret.
func (n *laggingNode) addKey(secret string) {
	key := fsm.APIKey{ID: secret, SecretSHA256: fsm.ComputeDigest(secret), TenantID: "acme", PrincipalID: secret}
	n.applyChange(fsm.Change{Kind: fsm.AddKeys, Keys: []fsm.APIKey{key}})
}

// gatewayRequest is a forwarded request and the token of its gateway.
type gatewayRequest struct {
	admission.ForwardedRequest
	token admission.APIToken
}

// newChatRequest returns a POST to /chat. headerPairs alternates names and values.
func newChatRequest(body string, headerPairs ...string) *gatewayRequest {
	header := http.Header{}
	for i := 0; i < len(headerPairs); i += 2 {
		header.Add(headerPairs[i], headerPairs[i+1])
	}
	request := &gatewayRequest{token: admission.APIToken{Name: "edge"}}
	request.Request = policy.Request{Method: http.MethodPost, Host: "api.example.com", URI: "/chat", Header: header}
	request.Body = []byte(body)
	return request
}

func (n *laggingNode) decideForwarded(request *gatewayRequest) admission.ForwardedResult {
	return n.controller.DecideForwarded(n.t.Context(), request.token, &request.ForwardedRequest, func(time.Duration) {})
}

// assertOutcome decides request. expected is a result of formatCode, "exempt", or the
// remaining units, followed by " replayed" for a replay.
func (n *laggingNode) assertOutcome(request *gatewayRequest, expected string) {
	n.t.Helper()
	outcome, actual := n.decideForwarded(request), "exempt"
	if outcome.Err != nil {
		actual = formatCode(outcome.Err.Code)
	} else if result := outcome.Result; result != nil {
		actual = fmt.Sprint(result.RemainingMilli/1000, map[bool]string{true: " replayed"}[result.Replayed])
	}
	if actual != expected || outcome.RequestID == "" {
		n.t.Errorf("actual %s (%v) with the id %q, expected %s", actual, outcome.Err, outcome.RequestID, expected)
	}
}
