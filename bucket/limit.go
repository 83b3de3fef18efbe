package bucket

const (
	// MilliPerUnit converts the units of a policy to the milliunits of a state.
	MilliPerUnit = 1000
	// MaxUnits is the largest capacity, refill or cost. Its milliunits are
	// exact in a JSON number.
	MaxUnits = 9_007_199_254_740
	// MaxPeriodMs is the longest refill period or window: 366 days.
	MaxPeriodMs = 366 * dayMs
	// MaxWaitMs caps every wait at the largest integer that a JSON number represents exactly.
	MaxWaitMs = 1<<53 - 1
	// MonthMs is the nominal length of a calendar month, used to compute rates.
	MonthMs = 30 * dayMs
	// WeekMs is the length of a week without a change of UTC offset.
	WeekMs = 7 * dayMs

	dayMs    = 24 * 60 * 60 * 1000
	maxMilli = MaxUnits * MilliPerUnit
)

// Rate is Units per PeriodMs, kept as a fraction so that 10/30s is exact.
// Units is from 1 to MaxUnits and PeriodMs from 1 to MaxPeriodMs.
type Rate struct {
	Units    int64
	PeriodMs int64
}

// IsFasterThan reports whether r refills strictly more than other in equal time.
func (r Rate) IsFasterThan(other Rate) bool {
	return multiply(other.Units, r.PeriodMs).less(multiply(r.Units, other.PeriodMs))
}

// milliPerPeriod returns the milliunits refilled per period, which equals the carry steps refilled
// per millisecond.
func (r Rate) milliPerPeriod() int64 { return r.Units * MilliPerUnit }

// Algorithm determines when a limit releases spent capacity. The values are persisted.
type Algorithm uint8

// The algorithms.
const (
	// TokenBucket releases capacity continuously, at the Refill rate.
	TokenBucket Algorithm = iota
	// LeakyBucket admits the same requests as TokenBucket, and delays each one until the earlier ones
	// have drained.
	LeakyBucket
	// FixedWindow releases all capacity at each calendar boundary.
	FixedWindow
	// SlidingLog releases each charge one window after it was made.
	SlidingLog
	// SlidingCounter releases each window's total linearly during the following window.
	SlidingCounter
)

// IsWindowed reports whether the algorithm uses Limit.WindowMs rather than Limit.Refill.
func (a Algorithm) IsWindowed() bool { return a >= FixedWindow }

// Limit defines a capacity and the algorithm that replenishes it.
type Limit struct {
	Algorithm Algorithm
	// Monthly makes fixed windows calendar months. WindowMs is then MonthMs.
	Monthly bool
	// Weekly makes fixed windows ISO weeks, which start on Monday. WindowMs is then WeekMs.
	Weekly        bool
	CapacityUnits int64
	// Refill applies to TokenBucket and LeakyBucket, and WindowMs to the other algorithms.
	Refill   Rate
	WindowMs int64
	// Calendar and Zone apply only to FixedWindow.
	Calendar Calendar
	Zone     *Zone
}

// IsValid reports whether all fields are in range and consistent with the algorithm.
func (l *Limit) IsValid() bool {
	return l.Algorithm <= SlidingCounter && isInRange(l.CapacityUnits, 1, MaxUnits) && l.Rate().isValid() &&
		(!l.Monthly || l.Algorithm == FixedWindow && l.WindowMs == MonthMs) &&
		(!l.Weekly || l.Algorithm == FixedWindow && l.WindowMs == WeekMs) &&
		(l.Zone == nil || l.Algorithm == FixedWindow)
}

// Rate returns the sustained rate that the limit admits.
func (l *Limit) Rate() Rate {
	if l.Algorithm.IsWindowed() {
		return Rate{l.CapacityUnits, l.WindowMs}
	}
	return l.Refill
}

// FullRefillMs returns the time to refill the entire capacity at Rate, rounded up.
func (l *Limit) FullRefillMs() int64 {
	rate := l.Rate()
	return computeRefillMs(multiply(l.CapacityUnits, rate.PeriodMs), rate.Units)
}

func (l *Limit) capacityMilli() int64 { return l.CapacityUnits * MilliPerUnit }

func (r Rate) isValid() bool {
	return isInRange(r.Units, 1, MaxUnits) && isInRange(r.PeriodMs, 1, MaxPeriodMs)
}

func isInRange(value, minValue, maxValue int64) bool { return minValue <= value && value <= maxValue }
