package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	dialTimeout      = 3 * time.Second
	minRepairBackoff = 100 * time.Millisecond
	maxRepairBackoff = 5 * time.Second
)

// runRepairLoop fills gaps from peers until the ledger is closed, with exponential backoff after a failure.
func (l *Ledger) runRepairLoop() {
	backoff, reported := minRepairBackoff, false
	for l.ctx.Err() == nil {
		var retry <-chan time.Time
		switch progressed, err := l.repairNewestGap(); {
		case progressed:
			backoff, reported = minRepairBackoff, false
			continue
		case err != nil:
			if backoff == maxRepairBackoff && !reported {
				l.options.Logger.Warn("the ledger has a gap that no peer has filled yet", "error", err)
				reported = true
			}
			retry, backoff = time.After(backoff), min(2*backoff, maxRepairBackoff)
		}
		select {
		case <-retry:
		case <-l.repairSignal:
		case <-l.ctx.Done():
		}
	}
}

// repairNewestGap quarantines a forked segment or, if there is none, fetches the last segment of the newest
// gap that a peer can fill.
func (l *Ledger) repairNewestGap() (progressed bool, err error) {
	if err := l.writer.waitUntilDrained(l.ctx); err != nil {
		return false, err
	}
	if s, found := l.findForkedSegment(); found {
		l.quarantineIfCorrupt(
			&s, fmt.Errorf("%w: the segment does not match the base root of its successor", errCorrupt),
		)
		return true, nil
	}
	l.mu.Lock()
	gaps := l.listGaps()
	l.mu.Unlock()
	for _, missing := range slices.Backward(gaps) {
		failure := l.fillGap(missing)
		if failure == nil {
			return true, nil
		}
		err = errors.Join(err, fmt.Errorf("records %d to %d: %w", missing.from, missing.to-1, failure))
	}
	return false, err
}

// fillGap fetches the last segment of the range missing from the peer that has the most complete copy.
func (l *Ledger) fillGap(missing gap) (err error) {
	var peers []string
	if l.options.Peers != nil {
		peers = slices.DeleteFunc(
			slices.Clone(l.options.Peers()), func(name string) bool { return name == l.options.Node },
		)
	}
	if len(peers) == 0 || missing.frontier.End == 0 {
		return errors.New("no peer or no verified tree root is available yet")
	}
	// Peers with the same gap would wait for each other forever. The range therefore counts as pruned if one
	// peer has pruned it and no peer stores it.
	anyPeerPruned, noPeerHasRange := false, true
	var best *fetchedSegment
	for _, peer := range peers {
		fetched, failure := l.fetchSegment(peer, missing)
		if failure == nil {
			// Peers compact at different times, so select the copy with the fewest pruned records.
			if best == nil || fetched.isMoreCompleteThan(best) {
				best = fetched
			}
			if best.prunedCount == 0 {
				break
			}
			continue
		}
		anyPeerPruned = anyPeerPruned || errors.Is(failure, errPruned)
		noPeerHasRange = noPeerHasRange && (errors.Is(failure, errPruned) || errors.Is(failure, errMissing))
		err = errors.Join(err, fmt.Errorf("%s: %w", peer, failure))
	}
	if best != nil {
		return l.installSegment(best, missing)
	}
	if anyPeerPruned && noPeerHasRange && l.discardLeadingGap(missing) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if noPeerHasRange && l.droppedRange.overlaps(missing) {
		l.needsReplay.Store(true)
	}
	return err
}

// NeedsReplay reports whether records that were dropped from the write queue are missing on every peer too.
// They then exist only in the Raft log, and a restart recovers them by replaying it.
func (l *Ledger) NeedsReplay() bool { return l.needsReplay.Load() }

// discardLeadingGap treats missing as pruned by raising the floor, if no segment precedes it and it contains
// no dropped records. It reports whether it did so.
func (l *Ledger) discardLeadingGap(missing gap) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 || l.segments[0].first != missing.to || l.droppedRange.overlaps(missing) {
		return false
	}
	l.state.Floor, l.stateChanged = missing.to, true
	return true
}
