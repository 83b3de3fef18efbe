package metrics

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxMostDenied bounds Activity.MostDenied.
	MaxMostDenied = 20
	// maxDeniedPerNode exceeds MaxMostDenied, because a caller's denials may be spread over nodes.
	maxDeniedPerNode = 5 * MaxMostDenied
	// samplingDelay is the time after the end of a second by which every node has recorded it.
	samplingDelay = 200 * time.Millisecond
)

// Activity holds the recent outcomes of the entire cluster.
type Activity struct {
	// Samples are consecutive seconds, oldest first.
	Samples []ActivitySample
	// MostDenied covers the last minute, in descending order of Count. IsEstimated is true if it was sampled.
	MostDenied  []DenialCount
	IsEstimated bool
	// MissingNodes did not respond, and are not included.
	MissingNodes []string
}

// ActivitySample holds the outcomes of the second that ends at the Unix time EndMs.
type ActivitySample struct {
	EndMs                int64
	Pass, Fail, Error    uint64
	P50Micros, P99Micros int64
}

// DenialCount is the number of times that one limit or rule denied one caller. Its JSON is sent between nodes.
type DenialCount struct {
	TenantID    string `json:"tenant_id"`
	PrincipalID string `json:"principal_id,omitzero"`
	Tier        string `json:"tier"`
	Limit       string `json:"limit"`
	Count       uint64 `json:"count"`
}

// nodeActivity is one node's part of an Activity. AgeMs is the time since the last of
// Seconds ended. It is relative, so that a node's clock offset does not shift the samples.
type nodeActivity struct {
	Seconds     []outcomeCounts `json:"seconds"`
	AgeMs       int64           `json:"age_ms"`
	MostDenied  []DenialCount   `json:"most_denied"`
	IsEstimated bool            `json:"estimated"`
}

func (m *Metrics) encodeLocalActivity(secondCount int) jsontext.Value {
	seconds, endTime := m.history.copyLastSeconds(secondCount + marginSeconds)
	activity := nodeActivity{Seconds: seconds, AgeMs: time.Since(endTime).Milliseconds()}
	activity.MostDenied, activity.IsEstimated = m.deniedCallers.listMostDenied(maxDeniedPerNode)
	// Package admission has validated the identifiers. If encoding fails, this node is reported as missing.
	encoded, _ := json.Marshal(activity)
	return encoded
}

// ActivityGatherer collects the encoded activity of every node. cluster.Node implements it.
type ActivityGatherer interface {
	GatherActivity(ctx context.Context, secondCount int, receive func(jsontext.Value) error) (missingNodes []string)
}

// FetchClusterActivity sums the last secondCount seconds of every node.
func FetchClusterActivity(ctx context.Context, gatherer ActivityGatherer, secondCount int) Activity {
	aggregator := newActivityAggregator(time.Now(), secondCount)
	missingNodes := gatherer.GatherActivity(ctx, secondCount, func(encoded jsontext.Value) error {
		receivedAt := time.Now()
		var activity nodeActivity
		err := json.Unmarshal(encoded, &activity)
		if err == nil {
			aggregator.addNode(&activity, receivedAt)
		}
		return err
	})
	return aggregator.buildActivity(missingNodes)
}

type activityAggregator struct {
	// firstEndUnix is the Unix time, in seconds, at which seconds[0] ends.
	firstEndUnix int64
	seconds      []outcomeCounts
	denials      denialSums
	isEstimated  bool
}

func newActivityAggregator(now time.Time, secondCount int) *activityAggregator {
	return &activityAggregator{
		firstEndUnix: now.Add(-samplingDelay).Unix() - int64(secondCount) + 1,
		seconds:      make([]outcomeCounts, secondCount),
		denials:      denialSums{},
	}
}

func (a *activityAggregator) addNode(activity *nodeActivity, receivedAt time.Time) {
	lastEndUnix := receivedAt.Add(-time.Duration(activity.AgeMs) * time.Millisecond).Round(time.Second).Unix()
	offset := lastEndUnix - int64(len(activity.Seconds)-1) - a.firstEndUnix
	for i, counts := range activity.Seconds {
		if index := offset + int64(i); index >= 0 && index < int64(len(a.seconds)) {
			a.seconds[index] = combineCounts(a.seconds[index], counts, addUint64)
		}
	}
	for _, denials := range activity.MostDenied {
		a.denials[denialKey{denials.TenantID, denials.PrincipalID, denials.Tier, denials.Limit}] += denials.Count
	}
	a.isEstimated = a.isEstimated || activity.IsEstimated
}

func (a *activityAggregator) buildActivity(missingNodes []string) Activity {
	activity := Activity{
		MostDenied: a.denials.listLargest(MaxMostDenied), IsEstimated: a.isEstimated, MissingNodes: missingNodes,
	}
	for i, counts := range a.seconds {
		activity.Samples = append(activity.Samples, ActivitySample{
			EndMs: (a.firstEndUnix + int64(i)) * 1000, Pass: counts.Pass, Fail: counts.Fail, Error: counts.Error,
			P50Micros: counts.Latency.estimateQuantileMicros(0.5),
			P99Micros: counts.Latency.estimateQuantileMicros(0.99),
		})
	}
	return activity
}

type denialSums map[denialKey]uint64

// listLargest returns up to maxCount sums, in descending order.
func (s denialSums) listLargest(maxCount int) []DenialCount {
	counts := make([]DenialCount, 0, len(s))
	for key, count := range s {
		counts = append(counts, DenialCount{key.tenantID, key.principalID, key.tier, key.limit, count})
	}
	slices.SortFunc(counts, func(a, b DenialCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.TenantID, b.TenantID),
			cmp.Compare(a.PrincipalID, b.PrincipalID), cmp.Compare(a.Limit, b.Limit), cmp.Compare(a.Tier, b.Tier))
	})
	return counts[:min(maxCount, len(counts))]
}
