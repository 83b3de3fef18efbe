package tuning

import (
	"crypto/ed25519"
	"errors"
	"math"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// machine drives a private state machine, with one command per log entry.
type machine struct {
	*fsm.State
	timestamp fsm.Timestamp
	entry     []byte
	results   []fsm.Result
}

// newMachine returns a machine with the policy text applied. It signs the policy with a temporary key.
func newMachine(text []byte) (*machine, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	envelope, err := policy.Sign(text, private)
	if err != nil {
		return nil, err
	}
	m := &machine{State: fsm.New()}
	m.applyChange(&fsm.Change{Kind: fsm.Bootstrap, PolicyKeys: []ed25519.PublicKey{public}})
	m.applyChange(&fsm.Change{Kind: fsm.RaiseLevel, Level: fsm.MaxLevel})
	parsed, err := policy.Parse(text)
	if err != nil {
		return nil, err
	}
	change := &fsm.Change{Kind: fsm.SetPolicy, Envelope: envelope}
	if change.Fields, err = m.View().NewZoneFields(parsed); err != nil {
		return nil, err
	}
	if result := m.applyChange(change); result.Status != fsm.Done {
		return nil, errors.New(result.Reason)
	}
	return m, nil
}

// advanceClock sets the machine's time to that of r.
func (m *machine) advanceClock(r *fsm.Record) {
	timestamp := fsm.Timestamp{ClusterMs: r.ClusterMs, CalendarOffsetMs: r.CalendarMs - r.ClusterMs}
	if timestamp != m.timestamp {
		m.timestamp = timestamp
		m.applyProposal(nil)
	}
}

func (m *machine) applyChange(c *fsm.Change) *fsm.Result {
	proposal := fsm.NewProposal(m.View(), 0)
	proposal.AddChange(c)
	return m.applyProposal(&proposal)
}

// applyRequest returns a result that is valid until the next command.
func (m *machine) applyRequest(request *fsm.Request) *fsm.Result {
	proposal := fsm.NewProposal(m.View(), 1)
	proposal.AddRequest(request)
	return m.applyProposal(&proposal)
}

func (m *machine) applyProposal(proposal *fsm.Proposal) *fsm.Result {
	m.entry = fsm.AppendEntryHeader(m.entry[:0], m.timestamp)
	if proposal != nil {
		proposal.DeadlineMs = math.MaxInt64
		m.entry = proposal.Append(m.entry)
	}
	var err error
	if m.results, err = m.Apply(m.entry, m.results[:0], func(*fsm.Record) {}); err != nil || len(m.results) == 0 {
		m.results = append(m.results[:0], fsm.Result{Status: fsm.Malformed})
	}
	return &m.results[0]
}
