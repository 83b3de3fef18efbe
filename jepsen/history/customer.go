package history

import "slices"

// The algorithm names of the policy file.
const (
	TokenBucket    = "token_bucket"
	LeakyBucket    = "leaky_bucket"
	FixedWindow    = "fixed_window"
	SlidingLog     = "sliding_log"
	SlidingCounter = "sliding_counter"
)

// Customer is a tenant with one principal and a customer-specific base limit, which is the only limit that can deny
// its requests. The limit is the same in every policy of a run.
type Customer struct {
	Tenant, Algorithm string
	CapacityUnits     int64
	// PeriodMs is the window length or, for a bucket, the time to refill RefillUnits.
	RefillUnits, PeriodMs int64
}

// IsBucket reports whether the limit has a refill and no window.
func (c Customer) IsBucket() bool { return c.Algorithm == TokenBucket || c.Algorithm == LeakyBucket }

// CalendarSetting records that calendar time was OffsetMs ahead of cluster time, starting with the decision at AtMs.
type CalendarSetting struct{ AtMs, OffsetMs int64 }

// ListTierDecisions returns the decisions of the tenants that are not in h.Customers.
func (h *History) ListTierDecisions() []Decision {
	return slices.DeleteFunc(h.InferDecisions(), func(d Decision) bool {
		return slices.ContainsFunc(h.Customers, func(c Customer) bool { return c.Tenant == d.Tenant })
	})
}

// ListCustomerDecisions returns the decisions of customer c.
func (h *History) ListCustomerDecisions(c Customer) []Decision {
	return slices.DeleteFunc(h.InferDecisions(), func(d Decision) bool { return d.Tenant != c.Tenant })
}

// CalendarSettings returns the calendar offsets in the first ledger, or nil if no ledger was read.
func (h *History) CalendarSettings() []CalendarSetting {
	if len(h.Ledgers) == 0 {
		return nil
	}
	return h.Ledgers[0].Calendar
}
