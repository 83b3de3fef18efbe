package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	reportTimeout       = time.Second
	digestReportTimeout = time.Minute
)

// reportRequest selects the optional, expensive parts of a peerReport.
type reportRequest struct {
	// Digest requests the state digest, of the state captured at CapturedIndex if that is available.
	Digest        bool   `json:"digest,omitzero"`
	CapturedIndex uint64 `json:"frozen_index,omitzero"`
	// Suspect, if set, requests a check of whether that node's process is down.
	Suspect raft.ServerID `json:"suspect,omitzero"`
}

// peerReport is the state that a node reports about itself to another node.
type peerReport struct {
	Status              NodeStatus      `json:"status"`
	LastIndex           uint64          `json:"last_index"`
	Members             []raft.ServerID `json:"members"`
	BootstrapConfigHash string          `json:"charter"`
	Time                timeEstimate    `json:"time"`
	IsSuspectDown       bool            `json:"suspect_gone"`

	// receivedAt is the local monotonic time at which the report arrived.
	receivedAt time.Duration
}

func (r *peerReport) serverID() raft.ServerID { return newServerID(r.Status.Name, r.Status.ID) }

// fetchReport returns the report of the named node, which may be this node.
func (c *peerClient) fetchReport(
	ctx context.Context, name string, request reportRequest,
) (report peerReport, err error) {
	timeout := reportTimeout
	if request.Digest {
		timeout = digestReportTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if name == c.options.Name {
		report = c.buildLocalReport(ctx, request)
	} else if report, err = callPeer[peerReport](ctx, c, name, pathReport, request); err != nil {
		return report, err
	}
	report.receivedAt = c.options.Clock.Monotonic()
	return report, nil
}

// streamReports fetches the reports of the named nodes concurrently, and omits those that
// fail. The channel is closed after the last report, and does not need to be drained.
func (c *peerClient) streamReports(ctx context.Context, names []string, request reportRequest) <-chan peerReport {
	reports := make(chan peerReport, len(names))
	var requests sync.WaitGroup
	for _, name := range names {
		requests.Go(func() {
			if report, err := c.fetchReport(ctx, name, request); err == nil {
				reports <- report
			}
		})
	}
	go func() {
		requests.Wait()
		close(reports)
	}()
	return reports
}

// fetchMemberReports returns the reports of members, ignoring a node that has a member's name
// but another ID. After minCount reports, it waits only for a short grace period.
func (c *peerClient) fetchMemberReports(
	ctx context.Context, members []raft.Server, request reportRequest, minCount int,
) (reports []peerReport) {
	const gracePeriod = 20 * time.Millisecond
	var graceExpired <-chan time.Time
	for incoming := c.streamReports(ctx, listServerNames(members), request); ; {
		select {
		case report, isOpen := <-incoming:
			if !isOpen {
				return reports
			}
			if slices.ContainsFunc(members, hasID(report.serverID())) {
				reports = append(reports, report)
			}
			if graceExpired == nil && len(reports) >= minCount {
				graceExpired = time.After(gracePeriod)
			}
		case <-graceExpired:
			return reports
		}
	}
}
