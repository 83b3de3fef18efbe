package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

const (
	namePrefix           = "quorumgate_"
	maxConcurrentScrapes = 8
)

// Node is the part of cluster.Node that Metrics reads.
type Node interface {
	View() *fsm.View
	CollectStats() cluster.Stats
	Done() <-chan struct{}
}

// Metrics holds one node's metrics. It is safe for concurrent use.
type Metrics struct {
	registry       *prometheus.Registry
	handler        http.Handler
	totals         totals
	policyCounters policyCounters
	deniedCallers  deniedCallers
	history        history

	shedBatches, elections                       prometheus.Counter
	batchSize                                    prometheus.Histogram
	localCommitDuration, forwardedCommitDuration prometheus.Observer
}

// New returns a Metrics with its own registry.
func New() *Metrics {
	counters := newPolicyCounters()
	m := &Metrics{registry: prometheus.NewRegistry(), policyCounters: counters}
	m.registry.MustRegister(&m.totals, counters.verdicts, counters.wouldDeny, counters.ruleMatches,
		counters.tokenRejections, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes})
	factory := promauto.With(m.registry)
	m.shedBatches = factory.NewCounter(prometheus.CounterOpts{
		Name: namePrefix + "shed_batches_total",
		Help: "Batch calls that a saturated node rejected without reading them. No other metric counts their requests.",
	})
	m.elections = factory.NewCounter(prometheus.CounterOpts{
		Name: namePrefix + "elections_total",
		Help: "Successful leader elections that this node has observed.",
	})
	m.batchSize = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    namePrefix + "commit_batch_size",
		Help:    "Commands in each log entry that this node committed as leader.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 14),
	})
	commitDuration := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    namePrefix + "commit_duration_seconds",
		Help:    "Time from proposing a batch to its results, as leader (local) or through the leader (forwarded).",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 14),
	}, []string{"path"})
	m.localCommitDuration = commitDuration.WithLabelValues("local")
	m.forwardedCommitDuration = commitDuration.WithLabelValues("forwarded")
	return m
}

// ClusterObserver returns the callbacks for cluster.Options.Observer.
func (m *Metrics) ClusterObserver() cluster.Observer {
	return cluster.Observer{
		OnCommit: m.observeCommit, OnLeaderElected: m.elections.Inc, CollectActivity: m.encodeLocalActivity,
	}
}

func (m *Metrics) observeCommit(commandCount int, isForwarded bool, duration time.Duration) {
	if isForwarded {
		m.forwardedCommitDuration.Observe(duration.Seconds())
		return
	}
	m.localCommitDuration.Observe(duration.Seconds())
	// The clock entries of an idle cluster have no commands.
	if commandCount > 0 {
		m.batchSize.Observe(float64(commandCount))
	}
}

// CountShedBatch counts a batch that was rejected before it was read.
func (m *Metrics) CountShedBatch() { m.shedBatches.Inc() }

// CountTokenRejection counts an end client's token that failed an identity provider's checks.
func (m *Metrics) CountTokenRejection(providerName, reason string) {
	m.policyCounters.tokenRejections.addCounts(seriesKey{providerName, reason}, 1)
}

// StartSampling registers the gauges of node, and starts a goroutine that samples the
// counters every second until node is done. It must be called at most once.
func (m *Metrics) StartSampling(node Node) {
	m.registry.MustRegister(nodeStatsCollector{node})
	go func() {
		// Samples end on whole seconds, so that those of nodes with synchronized clocks align.
		now := time.Now()
		endTime := now.Add(-time.Duration(now.Nanosecond()))
		for {
			m.sampleSecond(endTime, node.View())
			select {
			case <-node.Done():
				return
			case <-time.After(time.Until(endTime.Add(time.Second))):
			}
			endTime = endTime.Add(time.Since(endTime).Truncate(time.Second))
		}
	}()
}

func (m *Metrics) sampleSecond(endTime time.Time, view *fsm.View) {
	m.history.appendSecond(endTime, m.totals.loadCounts())
	m.deniedCallers.startSecond(endTime)
	m.policyCounters.syncWithView(endTime, view)
}

// ServeHTTP serves a Prometheus scrape.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler.ServeHTTP(w, r) }
