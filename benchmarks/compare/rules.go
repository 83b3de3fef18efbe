package main

import (
	"fmt"
	"strings"
)

// buildHundredRules returns 100 rules. The last matches every request and keeps a counter for each
// principal. The others use each kind of index in turn.
func buildHundredRules() string {
	conditions := []string{
		"asns: [%d], bot_score_below: 30", "ips: [10.%d.0.0/16]", "user_agents: [scraper-%d]",
		"tenants: [other-%d]", "principals: [other-%d]", "models: [other-%[1]d], tenants: [other-%[1]d]",
	}
	var text strings.Builder
	text.WriteString("rules:\n")
	limit := fmt.Sprintf("limit: {capacity: %d, refill: %d/s}", capacityUnits, refillPerSecond)
	for i := 1; i < 100; i++ {
		fmt.Fprintf(
			&text,
			"  - {name: rule-%d, match: {%s}, %s}\n",
			i,
			fmt.Sprintf(conditions[i%len(conditions)], i),
			limit,
		)
	}
	fmt.Fprintf(&text, "  - {name: everybody, match: {anonymous: false}, count_by: [principal], %s}\n", limit)
	return text.String()
}
