package gateways_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// sdkTimeout is how long the OpenAI and Anthropic SDKs wait for a response.
const sdkTimeout = 10 * time.Minute

func TestNginxBackendTimeoutExceedsSDKTimeout(t *testing.T) {
	// The indentation selects the server block of quorumgate.conf, not the gate's location.
	directive := regexp.MustCompile(`(?m)^ {4}proxy_read_timeout (\w+);`)
	for _, file := range []string{"nginx/quorumgate.conf", "nginx/application.conf"} {
		match := directive.FindStringSubmatch(gatewaytest.ReadFile(t, file))
		if match == nil {
			t.Errorf("%s has the default proxy_read_timeout of 60s", file)
		} else if timeout, err := time.ParseDuration(match[1]); err != nil || timeout <= sdkTimeout {
			t.Errorf("%s: proxy_read_timeout is %s, expected more than %s", file, match[1], sdkTimeout)
		}
	}
}

func TestSampleWithFragmentRequiresIdentityEverywhere(t *testing.T) {
	for _, directory := range []string{"nginx", "caddy", "traefik", "envoy"} {
		parsed, err := policy.Parse([]byte(policy.Sample + gatewaytest.ReadFile(t, directory+"/policy.yaml")))
		if err != nil {
			t.Fatalf("%s: %v", directory, err)
		}
		for _, route := range append(parsed.Routes, parsed.Unmatched) {
			if !route.RequireIdentity {
				t.Errorf("%s: route %q admits anonymous callers", directory, route.Name)
			}
		}
	}
}
