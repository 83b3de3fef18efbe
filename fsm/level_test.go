package fsm_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// encodeRawEntry returns an entry with one proposal of one command, given as bytes.
func encodeRawEntry(nowMs int64, command ...byte) []byte {
	entry := binenc.AppendUint(encodeEntry(nowMs), 1<<40)
	entry = binenc.AppendInt(binenc.AppendBool(entry, false), nowMs)
	return binenc.AppendBytes(binenc.AppendCount(entry, 1), command)
}

func TestApplyFailsOnUnknownTagsAndLevels(t *testing.T) {
	nowMs := newReplica(t).nowMs
	newerProposal := proposeChange(fsm.Change{Kind: fsm.Sync})
	newerProposal.Level = fsm.MaxLevel + 1
	unknownField := fsm.Fields("").With(250, "value")
	for name, entry := range map[string][]byte{
		"command tag":    encodeRawEntry(nowMs, 99),
		"change kind":    encodeEntry(nowMs, proposeChange(fsm.Change{Kind: 250})),
		"change field":   encodeEntry(nowMs, proposeChange(fsm.Change{Kind: fsm.Sync, Fields: unknownField})),
		"request field":  encodeEntry(nowMs, proposeRequests(fsm.Request{Fields: unknownField})),
		"proposal level": encodeEntry(nowMs, newerProposal),
		"cluster level":  encodeEntry(nowMs, proposeChange(fsm.Change{Kind: fsm.RaiseLevel, Level: fsm.MaxLevel + 1})),
	} {
		if _, err := newReplica(t).state.Apply(entry, nil, func(*fsm.Record) {}); !errors.Is(err, fsm.ErrNewerFormat) {
			t.Errorf("unknown %s: expected ErrNewerFormat, actual %v", name, err)
		}
	}
}

func TestInvalidValueInKnownCommandIsMalformed(t *testing.T) {
	r := newReplicaWithPolicy(t, twoTiers)
	r.expectStatus(r.nextRequest("u", -1), fsm.Malformed)
	r.expectStatus(r.nextRequest("u", 1), fsm.Passed)
}

func TestFieldsAreRejectedUntilLevelIsRaised(t *testing.T) {
	r := newReplicaAtLevel(t, fsm.InitialLevel)
	r.mustChange(r.newPolicyChange(twoTiers))
	request := r.nextRequest("u", 1)
	request.Fields = fsm.Fields("").With(fsm.FieldName, "example")
	if reason := r.expectStatus(request, fsm.Rejected).Reason; !strings.Contains(reason, "needs cluster level 2") {
		t.Errorf("the reason does not name the level: %q", reason)
	}

	r.mustChange(fsm.Change{Kind: fsm.RaiseLevel, Level: 2})
	r.apply(proposeRequests(request, r.nextRequest("u", 1)))
	withFields, plain := r.records[len(r.records)-2], r.records[len(r.records)-1]
	if withFields.Decision.Request.Fields != request.Fields || withFields.Version() != 2 || plain.Version() != 1 {
		t.Errorf("expected versions 2 and 1, actual records %+v and %+v", withFields, plain)
	}
	withFields.Decision.Request.Fields = request.Fields.With(fsm.FieldName, "altered")
	if withFields.ComputeReceipt() == withFields.Receipt {
		t.Error("the receipt does not cover the fields")
	}
}

func TestSnapshotVersionFollowsTheLevel(t *testing.T) {
	const versionOffset = 5 // After the first frame's length and kind.
	for level, expected := range map[uint64]byte{fsm.InitialLevel: 1, 2: 2} {
		if actual := saveSnapshot(t, newReplicaAtLevel(t, level).state.Snapshot())[versionOffset]; actual != expected {
			t.Errorf("level %d: expected snapshot version %d, actual %d", level, expected, actual)
		}
	}
}

func TestRestoreFailsOnUnknownFrame(t *testing.T) {
	data := saveSnapshot(t, newReplica(t).state.Snapshot())
	data[len(data)-1] = 250 // The last frame is its kind alone.
	if _, err := fsm.Restore(bytes.NewReader(data)); !errors.Is(err, fsm.ErrNewerFormat) {
		t.Errorf("expected ErrNewerFormat, actual %v", err)
	}
}
