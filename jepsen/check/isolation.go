package check

import (
	"slices"

	"github.com/quorumgate/quorumgate/jepsen/history"
)

// CallersIsolated checks that no attempt was rejected because of a full table. History.Attempts excludes the
// flooders' requests.
var CallersIsolated = Checker{
	Name:  "callers-isolated",
	Claim: "While flooders kept the tables full, no other caller was rejected because of a full table.",
	Check: func(h *history.History, f *Findings) {
		for _, a := range h.Attempts {
			if a.TableFull {
				f.ReportViolation("%s rejected %s of %s/%s at %.3fs: %s",
					a.Node, a.ID, a.Tenant, a.Principal, a.End.Seconds(), a.Detail)
			}
		}
		for _, flood := range h.Floods {
			if !slices.ContainsFunc(h.Attempts, func(a history.Attempt) bool {
				return a.Verdict.Allowed && a.Start >= flood.Full.Start && a.End <= flood.Full.End
			}) {
				f.ReportInconclusive("no request of another caller passed while tables.%s was full", flood.Table)
			}
		}
		f.SetExaminedCount(len(h.Floods), "flooded tables")
	},
}

// FloodNeverOverspent detects a cluster that frees table capacity by evicting a flooder's buckets.
var FloodNeverOverspent = Checker{
	Name:  "flood-never-overspent",
	Claim: "No flooder was admitted beyond its own limit.",
	Check: func(h *history.History, f *Findings) {
		var totalPassCount int64
		for _, flood := range h.Floods {
			for principal, passCount := range flood.PassCounts {
				if totalPassCount += passCount; passCount > flood.CapacityUnits {
					f.ReportViolation("principal %q, which floods tables.%s, was admitted %d units with capacity %d",
						principal, flood.Table, passCount, flood.CapacityUnits)
				}
			}
		}
		f.SetExaminedCount(int(totalPassCount), "charges of flooders")
	},
}
