package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
	"github.com/quorumgate/quorumgate/internal/lib/sleep"
)

const (
	statusTimeout = 3 * time.Second
	// gapRepairTimeout is how long an export waits for missing records that a node may still fetch from a
	// peer.
	gapRepairTimeout = 15 * time.Second
	gapRetryInterval = 250 * time.Millisecond
	maxKnownPolicies = 16
)

// ErrIncomplete is returned if an export was written but omits records that no node stores.
var ErrIncomplete = errors.New("the export is missing records that no node stores")

// Cursor is the progress of an export.
type Cursor struct {
	Origin string `json:"origin"`
	// Next maps the name of each started log to its next position.
	Next          map[string]uint64 `json:"next"`
	KnownPolicies []uint64          `json:"known_policies"`
}

func (c *Cursor) listErrorLogEnds() map[string]uint64 {
	ends := map[string]uint64{}
	for log, next := range c.Next {
		if node, isErrorLog := parseErrorLogName(log); isErrorLog {
			ends[node] = next
		}
	}
	return ends
}

// Exporter exports the ledger, reading each range from any node that stores it, followed by every node's error
// log.
type Exporter struct {
	Ledgers []*client.Ledger
	Filter  api.EvidenceFilter
	// Range restricts the exported ledger positions. A To of zero means no upper limit.
	Range api.Range
	// Warn and Progress may be nil.
	Warn     func(warning string)
	Progress func(done, total uint64)

	isFollowing     bool
	cursor          Cursor
	nodes           []node
	isIncomplete    bool
	unreachableURLs map[string]bool

	warnedOfPruning bool
}

type node struct {
	*client.Ledger
	api.Evidence
}

// Export writes all evidence to w, up to the current end of the longest ledger.
func (e *Exporter) Export(ctx context.Context, w io.Writer) error {
	e.cursor, e.isIncomplete = Cursor{}, false
	err := e.exportNewPages(ctx, func(page []byte) error {
		_, err := w.Write(page)
		return err
	})
	if err == nil && e.isIncomplete {
		return ErrIncomplete
	}
	return err
}

// ExportAndVerify streams an export into Verify. If the report has a finding, it is also returned as the
// error.
func (e *Exporter) ExportAndVerify(ctx context.Context, options VerifyOptions) (*Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	reader, writer := io.Pipe()
	var exporting sync.WaitGroup
	exporting.Go(func() { writer.CloseWithError(e.Export(ctx, writer)) })
	defer exporting.Wait()
	defer reader.Close()
	defer cancel()
	report, err := Verify(ctx, []lines.Input{{Name: "the cluster's evidence", Reader: reader}}, options)
	if err == nil && report.Finding != nil {
		err = report.Finding
	}
	return report, err
}

// exportNewPages fetches the pages after e.cursor. It advances the cursor past each page before it calls
// write.
func (e *Exporter) exportNewPages(ctx context.Context, write func(page []byte) error) error {
	query, err := e.fetchNodeStatuses(ctx)
	if err != nil {
		return err
	}
	for _, n := range e.nodes {
		query.To = max(query.To, n.Evidence.Records)
	}
	query.Log, query.From, query.To = api.LogLedger, e.Range.From, min(query.To, cmp.Or(e.Range.To, query.To))
	query.ErrorLogEnds = e.cursor.listErrorLogEnds()
	if err := e.copyLog(ctx, api.LogLedger, query, e.fetchLedgerPage, write); err != nil {
		return err
	}
	for _, n := range e.nodes {
		log := formatLogName(api.LogErrors, n.Node)
		if e.cursor.Next[log] > n.Errors {
			// The node has lost its data directory and restarted its error log.
			delete(e.cursor.Next, log)
		}
		query := api.EvidenceQuery{Log: api.LogErrors, To: n.Errors, Filter: e.Filter, Follow: e.isFollowing}
		if err := e.copyLog(ctx, log, query, n.Page, write); err != nil {
			return err
		}
	}
	return nil
}

// selectStatusError prefers the error of a running node without a quorum, because its evidence can be exported
// offline.
func selectStatusError(failures []error) error {
	for _, err := range failures {
		if problem, ok := errors.AsType[*client.ProblemError](err); ok && problem.Type == client.ProblemNoQuorum {
			return fmt.Errorf(`%w; "quorumgate evidence export --offline" reads a stopped node without a quorum`, err)
		}
	}
	return failures[0]
}

// fetchNodeStatuses sets e.nodes to the nodes that respond, and returns a query that lists the reachable and
// unreachable nodes.
func (e *Exporter) fetchNodeStatuses(ctx context.Context) (query api.EvidenceQuery, err error) {
	nodes, failures := make([]node, len(e.Ledgers)), make([]error, len(e.Ledgers))
	callAllNodes(ctx, e.Ledgers, func(ctx context.Context, i int, l *client.Ledger) {
		nodes[i].Ledger = l
		nodes[i].Evidence, failures[i] = l.Status(ctx)
	})
	if !slices.Contains(failures, nil) {
		return query, selectStatusError(failures)
	}
	query, e.nodes = api.EvidenceQuery{Filter: e.Filter, Follow: e.isFollowing}, nil
	previouslyUnreachable := e.unreachableURLs
	e.unreachableURLs = map[string]bool{}
	for i, n := range nodes {
		if failures[i] != nil {
			query.MissingErrorLogs, e.unreachableURLs[n.URL()] = append(query.MissingErrorLogs, n.URL()), true
			if !previouslyUnreachable[n.URL()] {
				e.warn("%s is unreachable, so its ERROR responses are not exported: %v", n.URL(), failures[i])
			}
			continue
		}
		e.cursor.Origin = cmp.Or(e.cursor.Origin, n.Origin)
		if n.Origin != e.cursor.Origin {
			return query, fmt.Errorf("%s has the ledger %s, but this export is of %s",
				n.URL(), n.Origin, e.cursor.Origin)
		}
		e.nodes, query.ErrorLogs = append(e.nodes, n), append(query.ErrorLogs, n.Node)
	}
	return query, nil
}

// callAllNodes runs call for all ledgers concurrently, with statusTimeout as the timeout.
func callAllNodes(
	ctx context.Context, ledgers []*client.Ledger, call func(ctx context.Context, i int, l *client.Ledger),
) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var calls sync.WaitGroup
	for i, l := range ledgers {
		calls.Go(func() { call(ctx, i, l) })
	}
	calls.Wait()
}

type pageFetcher func(context.Context, api.EvidenceQuery) (client.Page, error)

// copyLog fetches and writes the pages of log from the cursor position to query.To.
func (e *Exporter) copyLog(
	ctx context.Context, log string, query api.EvidenceQuery, fetch pageFetcher, write func([]byte) error,
) error {
	if e.cursor.Next == nil {
		e.cursor.Next = map[string]uint64{}
	}
	first := query.From
	for {
		if next, isStarted := e.cursor.Next[log]; isStarted {
			query.From, query.Continues = next, true
			if next >= query.To {
				return nil
			}
		}
		if log == api.LogLedger {
			query.KnownPolicies = e.cursor.KnownPolicies
		}
		page, err := fetch(ctx, query)
		if err != nil {
			return err
		}
		if page.Seal.To <= query.From && !page.Seal.Last {
			return &client.UnavailableError{
				Err: fmt.Errorf("the export of %s makes no progress after position %d", describeLog(log), query.From),
			}
		}
		if log == api.LogLedger {
			e.trackLedgerPage(&query, &page.Seal)
			if e.Progress != nil {
				e.Progress(page.Seal.To-first, max(page.Seal.To, query.To)-first)
			}
		}
		e.cursor.Next[log] = page.Seal.To
		if err := write(page.Text); err != nil || page.Seal.Last {
			return err
		}
	}
}

// trackLedgerPage warns about missing and pruned records, and adds the page's policies to the cursor.
func (e *Exporter) trackLedgerPage(query *api.EvidenceQuery, trailer *api.PageTrailer) {
	if trailer.From > query.From && query.Continues {
		e.isIncomplete = true
		e.warn("records %d to %d are missing: no reachable node stores them", query.From, trailer.From-1)
	}
	if trailer.PrunedDenials > 0 && !e.warnedOfPruning && !FiltersByIdentity(e.Filter) {
		e.warnedOfPruning = true
		e.warn("denials and repeats after position %d have been pruned for size; `evidence verify` counts them",
			trailer.From)
	}
	known := slices.Concat(e.cursor.KnownPolicies, trailer.Policies)
	e.cursor.KnownPolicies = known[max(0, len(known)-maxKnownPolicies):]
}

// fetchLedgerPage returns the page from a node that stores position query.From. If no node does, it retries
// for up to gapRepairTimeout while one may still get the record, and then returns the page that skips the
// fewest records.
func (e *Exporter) fetchLedgerPage(ctx context.Context, query api.EvidenceQuery) (client.Page, error) {
	for deadline := time.Now().Add(gapRepairTimeout); ; {
		var best client.Page
		var failure error
		shouldRetry := false
		for i, n := range e.nodes {
			page, err := n.Page(ctx, query)
			usable := err == nil && (page.Seal.To > query.From || page.Seal.Last)
			if usable && page.Seal.From == query.From {
				e.nodes[0], e.nodes[i] = n, e.nodes[0]
				return page, nil
			}
			if isPermanentError(err) {
				return page, err
			}
			if usable && (best.Text == nil || page.Seal.From < best.Seal.From) {
				best = page
			}
			failure = cmp.Or(failure, err)
			shouldRetry = shouldRetry || !usable || isRepairing(ctx, n, query.From)
		}
		if !shouldRetry || time.Now().After(deadline) || ctx.Err() != nil {
			if best.Text == nil || ctx.Err() != nil {
				notReached := &client.UnavailableError{Err: fmt.Errorf("no node has reached record %d", query.From)}
				return best, cmp.Or(ctx.Err(), failure, error(notReached))
			}
			return best, nil
		}
		sleep.For(ctx, gapRetryInterval)
	}
}

// isRepairing reports whether n may be fetching position from its peers.
func isRepairing(ctx context.Context, n node, position uint64) bool {
	status, err := n.Status(ctx)
	return err != nil ||
		slices.ContainsFunc(status.Gaps, func(gap api.Range) bool { return gap.From <= position && position < gap.To })
}

// isPermanentError reports whether err is a failure other than an unavailable node.
func isPermanentError(err error) bool {
	_, isUnavailable := errors.AsType[*client.UnavailableError](err)
	return err != nil && !isUnavailable
}

func (e *Exporter) warn(format string, args ...any) {
	if e.Warn != nil {
		e.Warn(fmt.Sprintf(format, args...))
	}
}
