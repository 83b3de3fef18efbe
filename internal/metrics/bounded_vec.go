package metrics

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// seriesRetention is how long the series of a removed name remain, so that their last values are scraped.
	seriesRetention = 2 * time.Minute
	maxSeriesKeys   = 4096
	// overflowLabel replaces the names of every key beyond maxSeriesKeys. It is not a valid name in a policy.
	overflowLabel = "(other)"
)

// seriesKey holds the values of a vector's one or two name labels.
type seriesKey [2]string

// seriesGroup holds the counters of one seriesKey, one for each outcome.
type seriesGroup struct {
	counters []prometheus.Counter
	// removedAt is when the key was first seen to be inactive. boundedCounterVec.mu guards it.
	removedAt time.Time
}

// boundedCounterVec adds a cardinality limit and series expiry to a prometheus.CounterVec.
type boundedCounterVec struct {
	*prometheus.CounterVec
	nameCount int
	// outcomes are the values of the label "outcome", or nil if there is no such label.
	outcomes []string

	// groups is copied on write, so that counting takes no lock. mu serializes the writers.
	groups atomic.Pointer[map[seriesKey]*seriesGroup]
	mu     sync.Mutex
}

func newBoundedCounterVec(name, help string, outcomes []string, labelNames ...string) *boundedCounterVec {
	v := &boundedCounterVec{nameCount: len(labelNames), outcomes: outcomes}
	if outcomes != nil {
		labelNames = append(labelNames, "outcome")
	}
	v.CounterVec = prometheus.NewCounterVec(prometheus.CounterOpts{Name: namePrefix + name, Help: help}, labelNames)
	v.groups.Store(&map[seriesKey]*seriesGroup{})
	return v
}

// addCounts adds counts[i] to the series of key and outcomes[i].
func (v *boundedCounterVec) addCounts(key seriesKey, counts ...uint64) {
	groups := *v.groups.Load()
	group := groups[key]
	if group == nil && len(groups) < maxSeriesKeys {
		v.updateGroups(func(groups map[seriesKey]*seriesGroup) { group = v.ensureGroup(groups, key) })
	}
	for i, count := range counts {
		switch {
		case count == 0:
		case group != nil:
			group.counters[i].Add(float64(count))
		default:
			labelValues := v.appendLabelValues(make([]string, 0, 3), seriesKey{overflowLabel, overflowLabel}, i)
			v.WithLabelValues(labelValues...).Add(float64(count))
		}
	}
}

func (v *boundedCounterVec) appendLabelValues(values []string, key seriesKey, outcomeIndex int) []string {
	values = append(values, key[:v.nameCount]...)
	if v.outcomes != nil {
		values = append(values, v.outcomes[outcomeIndex])
	}
	return values
}

func (v *boundedCounterVec) updateGroups(update func(map[seriesKey]*seriesGroup)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	groups := maps.Clone(*v.groups.Load())
	update(groups)
	v.groups.Store(&groups)
}

// ensureGroup returns the group of key, and creates it if needed. It returns nil if groups is full.
func (v *boundedCounterVec) ensureGroup(groups map[seriesKey]*seriesGroup, key seriesKey) *seriesGroup {
	if group := groups[key]; group != nil || len(groups) >= maxSeriesKeys {
		return group
	}
	// A name may be a substring of a larger string, which it would keep in memory.
	key = seriesKey{strings.Clone(key[0]), strings.Clone(key[1])}
	group := new(seriesGroup)
	for i := range max(len(v.outcomes), 1) {
		group.counters = append(group.counters, v.WithLabelValues(v.appendLabelValues(nil, key, i)...))
	}
	groups[key] = group
	return group
}

// syncSeries deletes the series whose keys have been inactive for seriesRetention. It
// creates those of expectedKeys at zero, so that rate() includes their first increment.
func (v *boundedCounterVec) syncSeries(now time.Time, isActive func(seriesKey) bool, expectedKeys []seriesKey) {
	v.updateGroups(func(groups map[seriesKey]*seriesGroup) {
		for key, group := range groups {
			switch {
			case isActive(key):
				group.removedAt = time.Time{}
			case group.removedAt.IsZero():
				group.removedAt = now
			case now.Sub(group.removedAt) >= seriesRetention:
				for i := range group.counters {
					v.DeleteLabelValues(v.appendLabelValues(nil, key, i)...)
				}
				delete(groups, key)
			}
		}
		for _, key := range expectedKeys {
			v.ensureGroup(groups, key)
		}
	})
}
