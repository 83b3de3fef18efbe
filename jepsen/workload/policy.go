package workload

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

const maxCostUnits = 5

// staticTenants stay on the first tier, which never changes, so the checkers that use a limit's extremes are tight
// for them. The operator moves dynamicTenants between tiers.
var (
	staticTenants  = []string{"steady-1", "steady-2"}
	dynamicTenants = []string{"moved-1", "moved-2"}
	principals     = []string{"ann", "bob"}
	tierNames      = []string{"free", "plus", "pro"}
)

// firstTier is sized so that about half of the requests are denied, each limit causes some denials, and no rate is a
// whole number of milliunits per millisecond.
var firstTier = []history.Limit{
	{Name: "base", CapacityUnits: 20, RefillUnits: 100, RefillSeconds: 3},
	{Name: "requests", CountsRequests: true, CapacityUnits: 6, RefillUnits: 90, RefillSeconds: 7},
	{Name: "tenant", PerTenant: true, CapacityUnits: 32, RefillUnits: 410, RefillSeconds: 7},
}

// NewPolicy returns a policy whose upper tiers depend on the seed and version.
func NewPolicy(seed uint64, version int64) history.Policy {
	random := rand.New(rand.NewPCG(seed, uint64(version)))
	policy := history.Policy{Version: version, Tiers: []history.Tier{{Name: tierNames[0], Limits: firstTier}}}
	for lowerTierIndex, name := range tierNames[1:] {
		tier := history.Tier{Name: name}
		for _, limit := range policy.Tiers[lowerTierIndex].Limits {
			seconds := []int64{1, 3, 7}[random.IntN(3)]
			minRefillUnits := (limit.RefillUnits*seconds + limit.RefillSeconds - 1) / limit.RefillSeconds
			limit.CapacityUnits += random.Int64N(limit.CapacityUnits)
			limit.RefillUnits, limit.RefillSeconds = minRefillUnits+random.Int64N(minRefillUnits/3), seconds
			tier.Limits = append(tier.Limits, limit)
		}
		policy.Tiers = append(policy.Tiers, tier)
	}
	return policy
}

// FormatPolicy returns policy as YAML. The idempotency window outlasts any run, so every retry must be a replay.
func FormatPolicy(policy history.Policy) []byte {
	var text bytes.Buffer
	fmt.Fprintf(&text, "version: %d\nidempotency_window: 24h\ntiers:\n", policy.Version)
	for _, tier := range policy.Tiers {
		fmt.Fprintf(&text, "  - name: %s\n    limits:\n", tier.Name)
		for _, l := range tier.Limits {
			writeLimit(&text, l)
		}
	}
	writeCustomers(&text)
	return text.Bytes()
}

func writeLimit(text io.Writer, l history.Limit) {
	per, counts := "principal", "cost"
	if l.PerTenant {
		per = "tenant"
	}
	if l.CountsRequests {
		counts = "requests"
	}
	fmt.Fprintf(text, "      - {name: %s, per: %s, counts: %s, capacity: %d, refill: %d/%ds}\n",
		l.Name, per, counts, l.CapacityUnits, l.RefillUnits, l.RefillSeconds)
}

func chooseRandom[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
