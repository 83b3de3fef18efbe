package tuning

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit"
)

// Simulation describes how the verdicts of a candidate policy differ from the recorded verdicts.
type Simulation struct {
	DecisionRange `json:",inline"`
	Counts        `json:",inline"`
	// Identical counts the verdicts that also have the same limit, balance and wait times.
	Identical uint64 `json:"identical"`
	// RecordedVersions are the versions of the first and last policy that produced the recorded verdicts.
	RecordedVersions [2]int64 `json:"recorded_versions"`
	// StartsFullAtMs is the time at which the simulation started with full buckets, or zero if it started at
	// cluster bootstrap.
	StartsFullAtMs int64 `json:"starts_full_at_ms"`
	// DeniedBy counts the new denials by cause. WouldDeny counts the denials that observe-mode limits and
	// rules reported.
	DeniedBy  map[string]uint64 `json:"newly_denied_by"`
	WouldDeny map[string]uint64 `json:"would_deny"`
	// NotReplayed maps each rule that was not simulated, for all or part of the period, to the reason.
	NotReplayed map[string]string `json:"not_replayed"`
	// Callers are the callers with a changed verdict, in descending order of NewlyDenied.
	Callers []*Caller `json:"callers"`
	Notes   Notes     `json:"notes"`
}

// Counts compares the recorded and simulated verdicts of a set of requests.
type Counts struct {
	DeniedBefore  uint64 `json:"denied_before"`
	NewlyDenied   uint64 `json:"newly_denied"`
	NewlyAdmitted uint64 `json:"newly_admitted"`
}

// Caller is a principal, or a tenant's anonymous callers.
type Caller struct {
	// TenantID and PrincipalID are empty unless a NameResolver has found a name with the matching digest.
	TenantID        string `json:"tenant_id,omitzero"`
	PrincipalID     string `json:"principal_id,omitzero"`
	TenantSHA256    string `json:"tenant_id_sha256"`
	PrincipalSHA256 string `json:"principal_id_sha256,omitzero"`
	// Tier is the tier of the caller's last request. Cause is the cause of its first new denial.
	Tier      string `json:"tier"`
	Cause     string `json:"newly_denied_by,omitzero"`
	Decisions uint64 `json:"decisions"`
	Counts    `json:",inline"`

	tenant, principal fsm.Digest
}

func (c *Counts) addVerdicts(passedBefore, passes bool) {
	if !passedBefore {
		c.DeniedBefore++
	}
	if passedBefore && !passes {
		c.NewlyDenied++
	} else if !passedBefore && passes {
		c.NewlyAdmitted++
	}
}

func (s *Simulator) countResult(r *fsm.Record, result *fsm.Result) {
	request, before, report := &r.Decision.Request, &r.Decision.Verdict, &s.report
	caller := s.callers[request.Scope]
	if caller == nil {
		caller = &Caller{tenant: request.Tenant, principal: request.Principal}
		s.callers[request.Scope] = caller
	}
	caller.Decisions++
	caller.Tier = before.Label.Tier
	passes := result.Status == fsm.Passed
	caller.addVerdicts(before.Allowed, passes)
	report.addVerdicts(before.Allowed, passes)
	report.addRecord(r)
	report.RecordedVersions = [2]int64{cmp.Or(report.RecordedVersions[0], s.recorded.Version), s.recorded.Version}
	if before.Allowed && !passes {
		cause := describeDenialCause(result)
		report.DeniedBy[cause]++
		caller.Cause = cmp.Or(caller.Cause, cause)
	}
	if !passes && result.Status != fsm.Denied {
		return
	}
	for name := range strings.FieldsFuncSeq(result.Label.WouldDeny, func(c rune) bool { return c == ',' }) {
		report.WouldDeny[name]++
	}
	simulated := result.Verdict
	simulated.Label = before.Label
	if simulated == *before && result.Label.Limit == before.Label.Limit {
		report.Identical++
	}
}

func describeDenialCause(result *fsm.Result) string {
	switch result.Status {
	case fsm.Denied:
		return result.Label.Limit
	case fsm.CostExceedsCapacity:
		return result.Label.Limit + " (422: the cost never fits)"
	case fsm.TableFull:
		return "tables." + result.Reason + " (503: table full)"
	default:
		return "idempotency_window (422: id reused)"
	}
}

// Finish returns the result. It resolves the names of the tenants and principals that the candidate policy
// mentions.
func (s *Simulator) Finish() (*Simulation, error) {
	report := &s.report
	if report.Decisions == 0 {
		return nil, ErrNoDecisions
	}
	for _, c := range s.callers {
		if c.NewlyDenied+c.NewlyAdmitted == 0 {
			continue
		}
		c.TenantSHA256 = c.tenant.String()
		if !c.principal.IsZero() {
			c.PrincipalSHA256 = c.principal.String()
		}
		report.Callers = append(report.Callers, c)
	}
	slices.SortFunc(report.Callers, func(a, b *Caller) int {
		return cmp.Or(cmp.Compare(b.NewlyDenied, a.NewlyDenied), cmp.Compare(b.NewlyAdmitted, a.NewlyAdmitted),
			cmp.Compare(a.TenantSHA256, b.TenantSHA256), cmp.Compare(a.PrincipalSHA256, b.PrincipalSHA256))
	})
	names := report.NewNameResolver()
	names.AddCandidates(s.candidate.Unmatched.Tenant)
	for _, route := range s.candidate.Routes {
		names.AddCandidates(route.Tenant)
	}
	for _, customer := range s.candidate.Customers {
		names.AddCandidates(customer.TenantID, customer.PrincipalID)
	}
	s.addClosingNotes()
	return report, nil
}

func (s *Simulator) addClosingNotes() {
	notes := &s.report.Notes
	if atMs := s.report.StartsFullAtMs; atMs != 0 {
		notes.Add(
			"Every limit starts full at %s, since earlier records were pruned or not read. "+
				"Until the slowest limit has refilled once, the simulation admits too much.",
			audit.FormatTime(atMs),
		)
	}
	if s.entitlements.inferredCount > 0 {
		notes.Add(
			"Entitlements older than the records read were inferred from the decisions (%d). "+
				"Each caller has its recorded tier, but a per-tenant limit may come from the wrong tier.",
			s.entitlements.inferredCount,
		)
	}
	for _, route := range slices.Sorted(maps.Keys(s.repricer.repricedCounts)) {
		notes.Add("Route %q has another fixed cost. The requests that cost the old one were charged the new one (%d).",
			route, s.repricer.repricedCounts[route])
	}
	for _, route := range slices.Sorted(maps.Keys(s.repricer.unchangedCounts)) {
		notes.Add("Route %q has another cost, but bodies are not recorded, so requests kept their recorded costs (%d).",
			route, s.repricer.unchangedCounts[route])
	}
	if s.unsettledCount > 0 {
		notes.Add(
			"Reservations that only the new policy grants have no settlement, "+
				"and stay charged at their estimates (%d).",
			s.unsettledCount,
		)
	}
}

// NameResolver maps each unresolved digest to the fields that receive its name.
type NameResolver map[fsm.Digest][]*string

// NewNameResolver returns a resolver for the unnamed tenants and principals in s.Callers.
func (s *Simulation) NewNameResolver() NameResolver {
	n := NameResolver{}
	for _, c := range s.Callers {
		if c.TenantID == "" {
			n[c.tenant] = append(n[c.tenant], &c.TenantID)
		}
		if c.PrincipalID == "" && !c.principal.IsZero() {
			n[c.principal] = append(n[c.principal], &c.PrincipalID)
		}
	}
	return n
}

// AddCandidates hashes each of names, and assigns it to the fields that are waiting for that digest.
func (n NameResolver) AddCandidates(names ...string) {
	for _, name := range names {
		digest := fsm.ComputeDigest(name)
		for _, field := range n[digest] {
			*field = name
		}
		delete(n, digest)
	}
}
