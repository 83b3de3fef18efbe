package fsm

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/lib/table"
	"github.com/quorumgate/quorumgate/internal/policy"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

// maxFrameBytes is far above the size of the largest frame, which is a policy or the tier changes
// of one subject.
const maxFrameBytes = 256 << 20

// Restore decodes the output of Snapshot.Save. It does not read past the final frame.
func Restore(in io.Reader) (*State, error) {
	loader := &snapshotLoader{State: New()}
	var scratch bytes.Buffer
	for previous := frameKind(0); previous != frameEnd; {
		frame, err := binenc.ReadFrame(in, &scratch, maxFrameBytes)
		if err != nil {
			return nil, fmt.Errorf("snapshot: %w", err)
		}
		r := binenc.NewReader(frame)
		kind := frameKind(r.Byte())
		position := slices.Index(frameOrder, kind)
		if position < 0 {
			return nil, fmt.Errorf("snapshot frame of kind %d: %w", kind, ErrNewerFormat)
		}
		r.Require(position >= slices.Index(frameOrder, previous) && (kind == frameHeader) == (previous == 0))
		if err = loader.readFrame(kind, &r); err == nil {
			err = r.Close()
		}
		if err != nil {
			return nil, fmt.Errorf("snapshot frame of kind %d: %w", kind, err)
		}
		previous = kind
	}
	return loader.State, nil
}

// snapshotLoader builds a State from the frames of a snapshot.
type snapshotLoader struct {
	*State
	definitions []*limitDefinition
	keys        []*APIKey

	// These buffer one frame of the two largest tables, so that its index slots can be prefetched
	// together.
	bucketRows  []table.Row[bucketRow]
	requestRows []table.Row[cachedDecision]
	hashes      []table.Hash
}

func (l *snapshotLoader) readFrame(kind frameKind, r *binenc.Reader) error {
	switch kind {
	case frameHeader:
		return l.readHeader(r)
	case frameRecordSecret:
		l.blinder.setSecret(readRecordSecret(r))
	case framePrunableCount:
		l.prunableCount = r.Uint()
	case framePolicyEpoch:
		return l.readPolicyEpoch(r)
	case frameRules:
		return l.readRules(r)
	case frameEntitlements:
		readTable(r, &l.assignments.entitlements.rows, l.assignments.entitlements.readRow)
	case frameNames:
		readTable(r, &l.assignments.entitlements.names, readNameChunk)
	case frameTierChanges:
		l.readTierChanges(r)
	case frameAPIKey:
		key := readAPIKey(r)
		l.keys = append(l.keys, &key)
	case frameChangeResults, frameKeyRemovalCount, frameRevocations, frameKeyTombstones:
		l.admin.readFrame(kind, r)
	case frameLimitDefinition:
		l.definitions = append(l.definitions, readLimitDefinition(r))
	case frameScopes:
		readTable(r, &l.buckets.scopes, readKey)
	case frameExtras:
		readTable(r, &l.buckets.extras, readExtraState)
	case frameLogs:
		readTable(r, &l.buckets.logs, readLog)
	case frameChargeTotals:
		readTable(r, &l.buckets.totals, readChargeTotals)
	case frameDebts:
		readTable(r, &l.buckets.debts, readDebt)
	case frameBuckets:
		l.readBuckets(r)
	case frameReservations:
		readTable(r, &l.reservations.rows, readReservation)
	case frameReservedVerdicts:
		l.readReservedVerdicts(r)
	case frameRequestOwners:
		l.readRequestOwners(r)
	case frameReservedCharges:
		readTable(r, &l.reservations.charges, readReservedCharge)
	case frameRequests:
		queue := r.Byte()
		if r.Require(queue < requestQueueCount); r.Err() == nil {
			l.readRequestSegment(&l.requests.allQueues[queue], r)
			l.requests.recount()
		}
	case frameEnd:
		l.finishRestore(r)
	default:
		r.Require(false)
	}
	return nil
}

// finishRestore validates the scan positions against the loaded tables, and builds the derived state.
func (l *snapshotLoader) finishRestore(r *binenc.Reader) {
	r.Require(l.buckets.unsweptCount <= l.buckets.rows.Len())
	r.Require(l.reservations.unsweptCount <= l.reservations.rows.Len())
	r.Require(l.assignments.entitlements.lastImport.pendingCleanupRows <= l.assignments.entitlements.rows.Len())
	l.view.Keys = l.view.Keys.withKeys(l.keys...)
	l.countOpenReservations()
	l.view.CalendarOffsetMs = l.calendar.OffsetMs
}

func (l *snapshotLoader) readHeader(r *binenc.Reader) (err error) {
	if l.timestamp, err = readHeader(r, "snapshot", SnapshotVersion); err != nil {
		return err
	}
	l.view.Revision, l.minValidRevision, l.recordCount, l.historyDigest = r.Uint(), r.Uint(), r.Uint(), r.Uint()
	l.assignments.epoch, l.assignments.compactedEpoch, l.buckets.sweepEpoch = r.Uint(), r.Uint(), r.Uint()
	if l.view.Level, l.view.KeyGeneration = r.Uint(), r.Uint(); l.view.Level > MaxLevel {
		return fmt.Errorf("level %d: %w", l.view.Level, ErrNewerFormat)
	}
	l.buckets.unsweptCount, l.reservations.unsweptCount, l.calendar = readRowCount(r), readRowCount(r), readCalendar(r)
	l.readEntitlementsHeader(r)
	l.view.PolicyKeys, l.view.Tokens = readPolicyKeys(r), NewTokenSet(readList(r, readToken))
	l.appliedChanges = readList(r, readAppliedChange)
	return nil
}

func (l *snapshotLoader) readPolicyEpoch(r *binenc.Reader) error {
	start, calendar, keys := l.readEpochStart(r), readCalendar(r), readPolicyKeys(r)
	signed, err := policy.Verify(slices.Clone(r.Bytes()), keys)
	if err != nil {
		return err
	}
	var receipt Digest
	r.ReadFull(receipt[:])
	if err := signed.BindZones(readZoneTables(r)); err != nil {
		return err
	}
	l.assignments.policyEpochs = append(l.assignments.policyEpochs,
		policyEpoch{start, compilePolicy(signed, receipt, calendar), keys})
	l.view.Policy = signed
	return nil
}

func (l *snapshotLoader) readTierChanges(r *binenc.Reader) {
	subject := readKey(r)
	changes := readList(r, func(r *binenc.Reader) tierChange { return tierChange{l.readEpochStart(r), r.Text()} })
	l.assignments.tierChanges[subject] = changes
	l.assignments.tierChangeCount += len(changes)
}

func (l *snapshotLoader) readEpochStart(r *binenc.Reader) epochStart {
	start := epochStart{r.Uint(), r.IntInRange(0, l.timestamp.ClusterMs)}
	r.Require(start.epoch <= l.assignments.epoch)
	return start
}

func (l *snapshotLoader) readBuckets(r *binenc.Reader) {
	buckets := &l.buckets
	l.bucketRows, l.hashes = l.bucketRows[:0], l.hashes[:0]
	for r.More() {
		key, definitionIndex := readKey(r), r.Uint()
		if r.Require(definitionIndex < uint64(len(l.definitions)) && l.view.Policy != nil); r.Err() != nil {
			return
		}
		row := readBucketRow(r)
		row.flags = row.flags.withDefinitionNumber(buckets.definitions.retain(l.definitions[definitionIndex]).number)
		l.bucketRows = append(l.bucketRows, table.Row[bucketRow]{Key: key, Value: row})
		l.hashes = append(l.hashes, table.HashKey(&key))
	}
	l.prefetch.positions = buckets.rows.Prefetch(l.hashes, l.prefetch.positions)
	var loaded loadedBucket
	for i := range l.bucketRows {
		row, previousCount := &l.bucketRows[i], buckets.rows.Len()
		loaded.key = row.Key
		buckets.assembleBucket(&loaded, &row.Value)
		buckets.rows.Put(&row.Key, row.Value)
		r.Require(buckets.rows.Len() > previousCount && loaded.state.IsValid(&loaded.definition.limit))
		buckets.addUsage(&loaded.storedAccount, 1, loaded.storedLogEntries)
	}
}

func (l *snapshotLoader) readRequestSegment(queue *requestQueue, r *binenc.Reader) {
	expiredCount := r.Count()
	labels := readList(r, ReadLabel)
	rowCount := r.Count()
	// Only the last segment may be partial, and only the first may have expired rows.
	r.Require(queue.expiredCount+queue.count == len(queue.segments)*segmentRows)
	r.Require(expiredCount == 0 || len(queue.segments) == 0)
	r.Require(0 < rowCount && rowCount <= segmentRows)
	if r.Require(expiredCount <= rowCount && expiredCount < segmentRows); r.Err() != nil {
		return
	}
	l.requestRows, l.hashes = l.requestRows[:0], l.hashes[:0]
	var cached cachedDecision
	for range rowCount {
		key := readKey(r)
		cached.fingerprint = r.Uint64()
		cached.number += r.Uint()
		cached.verdict.DecidedAtMs += r.IntInRange(0, maxTimeMs)
		cached.verdict.RemainingMilli = r.Int()
		cached.verdict.RetryAfterMs = r.Int()
		cached.fullInSeconds = uint32(r.Int())
		labelIndex := r.Uint()
		if r.Require(labelIndex < uint64(len(labels))); r.Err() != nil {
			return
		}
		cached.verdict.Label = labels[labelIndex]
		l.requestRows = append(l.requestRows, table.Row[cachedDecision]{Key: key, Value: cached})
		l.hashes = append(l.hashes, table.HashKey(&key))
	}
	queue.index.Prefetch(l.hashes)
	for i := range l.requestRows {
		queue.push(&l.requestRows[i].Key, l.hashes[i], &l.requestRows[i].Value)
	}
	for range expiredCount {
		queue.pop()
	}
}

// readRules decodes the state of the policy's rules, which are identified by position, and then the
// restrictions.
func (l *snapshotLoader) readRules(r *binenc.Reader) (err error) {
	states := readList(r, func(r *binenc.Reader) ruleState {
		return ruleState{
			ActiveRule: ActiveRule{
				Text:        r.Text(),
				Token:       r.Text(),
				ExpiresAtMs: r.Int(),
			},
			changedAtMs: r.IntInRange(0, l.timestamp.ClusterMs),
			control: feedback.State{
				Reduction:        r.IntInRange(0, feedback.FullShare-1),
				StepSize:         r.IntInRange(-feedback.FullShare, feedback.FullShare),
				ConsecutiveSteps: r.Int(),
				EvaluatedAtMs:    r.Int(),
				Pressure:         r.Int(),
				HealthySinceMs:   r.Int(),
				LastHealthyAtMs:  r.Int(),
			},
		}
	})
	active, zonesByIndex := l.view.Policy, readRestrictionZones(r)
	r.Require(active != nil && len(active.Rules) <= len(states))
	if r.Require(active != nil && len(states) <= len(active.Rules)+policy.MaxRestrictions); r.Err() != nil {
		return r.Err()
	}
	for i := range states {
		if i < len(active.Rules) {
			states[i].Rule = active.Rules[i]
		} else if states[i].Rule, err = policy.ParseRule([]byte(states[i].Text)); err != nil {
			return err
		} else if err = states[i].BindZones(zonesByIndex[i]); err != nil {
			return err
		}
		if r.Require(states[i].Backend != "" || states[i].control == feedback.State{}); r.Err() != nil {
			return r.Err()
		}
	}
	l.view.Rules = l.installRules(states)
	return nil
}
