package workload

import (
	"fmt"
	"io"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// ReservingCustomer is the customer whose requests are reserved and settled.
var ReservingCustomer = history.Customer{
	Tenant:        "reserver",
	Algorithm:     history.TokenBucket,
	CapacityUnits: 12,
	RefillUnits:   200,
	PeriodMs:      7000,
}

// Customers has one customer per algorithm, so that all algorithms see the same faults. Each receives about twice the
// load that its limit allows.
var Customers = []history.Customer{
	ReservingCustomer,
	{Tenant: "leaky", Algorithm: history.LeakyBucket, CapacityUnits: 20, RefillUnits: 130, PeriodMs: 3000},
	{Tenant: "fixed", Algorithm: history.FixedWindow, CapacityUnits: 13, PeriodMs: 300},
	{Tenant: "log", Algorithm: history.SlidingLog, CapacityUnits: 20, PeriodMs: 450},
	{Tenant: "counter", Algorithm: history.SlidingCounter, CapacityUnits: 20, PeriodMs: 350},
}

// writeCustomers writes the policy's customers section. It raises the other tier limits, so that only base can deny.
func writeCustomers(text io.Writer) {
	fmt.Fprintln(text, "customers:")
	for _, c := range Customers {
		size := fmt.Sprintf("window: %dms", c.PeriodMs)
		if c.IsBucket() {
			size = fmt.Sprintf("refill: %d/%dms", c.RefillUnits, c.PeriodMs)
		}
		fmt.Fprintf(text, "  - tenant: %s\n    limits:\n      - {name: base, algorithm: %s, capacity: %d, %s}\n",
			c.Tenant, c.Algorithm, c.CapacityUnits, size)
		for _, l := range firstTier[1:] {
			l.CapacityUnits, l.RefillUnits = 1e6, 1e6
			writeLimit(text, l)
		}
	}
}
