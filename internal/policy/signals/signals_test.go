package signals_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

const nowMs = 1_800_000_000_000

func loadGateway(t *testing.T, name string) *policy.Gateway {
	p, err := policy.Parse([]byte(`version: 1
tiers: [{name: free, limits: [{name: base, capacity: 1, refill: 1/s}]}]
gateways:
  plain: {client_address_header: X-Real-Ip}
  disabled: {client_address_header: X-Real-Ip, signals: false}
  cloudflare: {client_address_header: X-Real-Ip, signals: {edge: cloudflare}}
  akamai: {signals: {edge: akamai, max_age: 5s, headers: {bot_score: X-Score, observed_at: X-At}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	return new(p.Gateway(name))
}

func TestReadHeadersUsesOnlyTrustedHeaders(t *testing.T) {
	for _, c := range []struct {
		gateway, headers, known string
		score                   int
	}{
		{"unlisted", "X-Real-Ip=192.0.2.1 Cf-Bot-Score=99 User-Agent=x", "", 0},
		{"plain", "X-Real-Ip=192.0.2.1 Cf-Bot-Score=99 User-Agent=x", "ip", 0},
		{"disabled", "X-Real-Ip=192.0.2.1", "", 0},
		{
			"cloudflare",
			"Cf-Connecting-Ip=2001:db8::1 Cf-Bot-Score=1 Cf-Verified-Bot=false Cf-Ipcountry=FR Cf-Ja4=x",
			"ip ja4 country bot_score verified_bot", 1,
		},
		{
			"cloudflare",
			"X-Real-Ip=192.0.2.1 Cf-Bot-Score=0 Cf-Ipcountry=XX Cf-Verified-Bot=maybe Cf-Connecting-Ip=me", "", 0,
		},
		{"cloudflare", "Cf-Bot-Score=99 Cf-Bot-Score=2", "", 0},
		{"akamai", "X-Score=100 X-At=1800000000", "bot_score", 1},
		{"akamai", "X-Score=0 X-At=1799999995", "bot_score", 99},
		{"akamai", "X-Score=0 X-At=1799999994", "", 0},
		{"akamai", "X-Score=0 X-At=1800000006", "", 0},
		{"akamai", "X-Score=0", "", 0},
	} {
		header := http.Header{}
		for field := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(field, "=")
			header.Add(name, value)
		}
		if actual := signals.ReadHeaders(header, loadGateway(t, c.gateway),
			nowMs); strings.Join(actual.Known.Names(), " ") != c.known ||
			actual.BotScore != c.score {
			t.Errorf("%s with %s: actual %+v", c.gateway, c.headers, actual)
		}
	}
}

func TestNormalizeIgnoresDisabledOrStaleSignals(t *testing.T) {
	isKnown := func(name string, observedAtMs int64) bool {
		return signals.Normalize(&signals.Input{BotScore: 90, ObservedAtMs: observedAtMs},
			&loadGateway(t, name).Signals, nowMs).Known != 0
	}
	if !isKnown("unlisted", 0) || !isKnown("plain", nowMs-30_000) || isKnown("plain", nowMs-30_001) ||
		isKnown("disabled", 0) {
		t.Error("expected signals to be valid for 30 s, unless they are disabled")
	}
}
