package tuning

import (
	"testing"

	"github.com/quorumgate/quorumgate/internal/policy"
)

func TestRewriteExpandsMergeKeys(t *testing.T) {
	text := []byte(`version: 1
tiers:
  - {name: free, limits: [&base {name: base, capacity: 50, refill: 50/1m}]}
  - name: pro
    limits:
      - {<<: *base, capacity: 500}
      - {name: extra, per: tenant, capacity: 900, <<: [{refill: 9/s}, *base]}
`)
	parsed, err := policy.Parse(text)
	requireNoError(t, err)
	_, err = rewritePolicy(&recordedPolicy{Policy: parsed, text: text}, nil)
	requireNoError(t, err)
}
