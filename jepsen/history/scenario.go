package history

// Scenario selects the builds, the workload and the checkers of a run.
type Scenario string

// The scenarios.
const (
	// Standard runs this build with tables that never fill.
	Standard Scenario = "standard"
	// Upgrade runs the standard workload on nodes that start on the previous release and are upgraded one by one.
	Upgrade Scenario = "upgrade"
	// FullTables runs this build with small tables, which Floods keep full.
	FullTables Scenario = "full-tables"
)

// Scenarios lists every Scenario.
var Scenarios = []Scenario{Standard, Upgrade, FullTables}

// Flood summarizes the requests that one caller sent to fill one table. Each costs one unit. They are too many to
// keep as Attempts.
type Flood struct {
	// Table is a key of the policy's `tables`.
	Table string
	// CapacityUnits is the limit of each of the caller's principals. It refills less than one unit during a run.
	CapacityUnits int64
	// PassCounts counts the PASS verdicts by principal.
	PassCounts map[string]int64
	// Full lasts from the first to the last table-full rejection for Table. It is zero if there was none.
	Full Span
}
