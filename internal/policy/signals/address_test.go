package signals_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

func TestClientAddressFormats(t *testing.T) {
	const ipv4, ipv6 = "198.51.100.7", "2001:db8::7"
	for value, expected := range map[string]string{
		"198.51.100.7:40112":             ipv4,
		` "198.51.100.7:40112" `:         ipv4,
		"[198.51.100.7]:80":              ipv4,
		"::ffff:198.51.100.7:40112":      ipv4,
		"192.0.2.1, 198.51.100.7:1,":     ipv4,
		`"192.0.2.1, 198.51.100.7"`:      ipv4,
		"192.0.2.1\n198.51.100.7":        ipv4,
		`a="unclosed, 198.51.100.7`:      ipv4,
		`for="x, For=198.51.100.7;by=_p`: ipv4,
		`for="198.51.100.7:_hidden"`:     ipv4,
		"2001:DB8::7":                    ipv6,
		"2001:db8::7%eth0":               ipv6,
		"[2001:db8::7]":                  ipv6,
		"[2001:db8::7]:443":              ipv6,
		"2001:db8::7:40112":              ipv6,
		"2001:db8:0:0:0:0:0:7:443":       ipv6,

		`for=192.0.2.1, proto=https;for="[2001:db8::7]:1"`:        ipv6,
		`for=198.51.100.7;host="a\",for=192.0.2.1;for=192.0.2.2"`: ipv4,
	} {
		header := http.Header{"X-Real-Ip": strings.Split(value, "\n")}
		if actual := signals.ReadHeaders(header, loadGateway(t, "plain"), nowMs); actual.IP.String() != expected {
			t.Errorf("header %q: actual %v, expected %s", value, actual.IP, expected)
		}
		input := &signals.Input{IP: strings.ReplaceAll(value, "\n", ",")}
		err := signals.Validate(input)
		if actual := signals.Normalize(input, &policy.SignalTrust{}, nowMs); err != nil ||
			actual.IP.String() != expected {
			t.Errorf("signals.ip %q: actual %v, %v, expected %s", value, actual.IP, err, expected)
		}
		attributes := map[string]string{"peer": input.IP, "login": "ann@example.de"}
		actual := signals.NormalizeAttributes(attributes, &policy.SignalTrust{})
		if actual["peer"] != expected || actual["login"] != "ann@example.de" || attributes["peer"] != input.IP {
			t.Errorf("attribute %q: actual %v from %v, expected %s", value, actual, attributes, expected)
		}
	}
}

func TestCloudFrontAddressAlwaysEndsInPort(t *testing.T) {
	actual := signals.ParseClientAddress("Cloudfront-Viewer-Address", []string{"2001:db8::7:4011"}, 1)
	if actual.String() != "2001:db8::7" {
		t.Errorf("actual %v, expected 2001:db8::7", actual)
	}
}

func TestInvalidAddressIsMarkedMalformed(t *testing.T) {
	values := []string{"", "unknown", "192.0.2.1, x", "for=_hidden", "by=192.0.2.1", "192.0.2.1:65536", "[::1"}
	for _, value := range values {
		actual := signals.ReadHeaders(http.Header{"X-Real-Ip": {value}}, loadGateway(t, "plain"), nowMs)
		if actual.Known != 0 || actual.Malformed != policy.SignalIP {
			t.Errorf("header %q: actual %+v, expected a malformed address", value, actual)
		}
	}
	if actual := signals.ReadHeaders(http.Header{}, loadGateway(t, "plain"), nowMs); actual.Malformed != 0 {
		t.Errorf("absent header: actual %+v, expected a missing address", actual)
	}
}

func TestHopSelectsEntryFromEnd(t *testing.T) {
	lines := []string{"192.0.2.3, 192.0.2.2", "192.0.2.1"}
	for hop, expected := range []string{"192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.3", "invalid IP"} {
		if actual := signals.ParseClientAddress("X-Forwarded-For", lines, hop); actual.String() != expected {
			t.Errorf("hop %d: actual %v, expected %s", hop, actual, expected)
		}
	}
}
