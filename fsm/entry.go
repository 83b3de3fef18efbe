package fsm

import "github.com/quorumgate/quorumgate/internal/lib/binenc"

// maxTimeMs is the largest valid time. It keeps sums of times and durations from overflowing.
const maxTimeMs = 1 << 53

// Timestamp is the time that the leader assigned to a log entry.
type Timestamp struct {
	// ClusterMs is cluster time, a monotonic clock in milliseconds. Refill depends on no other clock.
	ClusterMs int64
	// CalendarOffsetMs added to cluster time gives calendar time.
	CalendarOffsetMs int64
}

// AppendEntryHeader appends the header of a log entry. Zero or more proposals follow it.
func AppendEntryHeader(buf []byte, timestamp Timestamp) []byte {
	return timestamp.appendTo(append(buf, entryVersion))
}

func (t Timestamp) appendTo(buf []byte) []byte {
	return appendInts(buf, t.ClusterMs, t.CalendarOffsetMs)
}

// ReadEntryTimestamp returns the timestamp of a log entry.
func ReadEntryTimestamp(entry []byte) (Timestamp, error) {
	r := binenc.NewReader(entry)
	return readHeader(&r, "entry", entryVersion)
}

// readHeader reads the version and timestamp that begin an entry or a snapshot.
func readHeader(r *binenc.Reader, format string, maxVersion byte) (Timestamp, error) {
	version := r.Byte()
	if err := checkVersion(format, version, maxVersion); err != nil {
		return Timestamp{}, err
	}
	r.Require(version > 0)
	timestamp := Timestamp{ClusterMs: r.IntInRange(0, maxTimeMs), CalendarOffsetMs: r.IntInRange(-maxTimeMs, maxTimeMs)}
	return timestamp, r.Err()
}

// Proposal is a batch of commands that one node derived from one View. The commands are applied in
// order and succeed or fail independently, except that a Stale or Expired status applies to all of
// them.
type Proposal struct {
	// Revision is the revision of the View.
	Revision uint64
	// RequiresLatestView means that the commands depend on something being absent from the View, so
	// even an additive change makes them stale.
	RequiresLatestView bool
	// DeadlineMs is the last cluster time at which the commands may be applied.
	DeadlineMs int64
	// Level is the highest cluster level that any command requires; 0 means InitialLevel. It must not
	// exceed View.Level.
	Level uint64

	count    int
	commands []byte
	// tenant is the tenant of the previous request. A request with the same tenant omits it.
	tenant Digest
}

// Command tags, each the first byte of a command. The values are persisted.
const (
	commandRequest = 1
	commandChange  = 2
	// commandWithFields is length-prefixed Fields and then one of the commands above.
	commandWithFields = 3
)

// NewProposal returns an empty proposal with a buffer sized for approximately requestCount
// requests.
func NewProposal(view *View, requestCount int) Proposal {
	const typicalRequestBytes = 128
	return Proposal{Revision: view.Revision, commands: make([]byte, 0, len(Digest{})+requestCount*typicalRequestBytes)}
}

// AddRequest appends a request for a decision.
func (p *Proposal) AddRequest(request *Request) {
	if request.Fields != "" {
		p.addFields(request.Fields, request.Fields.minLevel())
	}
	sameTenant := p.count > 0 && request.Tenant == p.tenant
	p.commands = request.appendTo(append(p.commands, commandRequest), sameTenant)
	p.tenant = request.Tenant
	p.count++
}

// AddChange appends a change to the configuration.
func (p *Proposal) AddChange(change *Change) {
	p.addFields(change.Fields, change.MinLevel())
	p.commands = change.appendTo(append(p.commands, commandChange))
	p.count++
}

// addFields raises p.Level to minLevel and appends the Fields prefix of the next command, if it has
// one.
func (p *Proposal) addFields(fields Fields, minLevel uint64) {
	p.Level = max(p.Level, minLevel)
	if fields != "" {
		p.commands = binenc.AppendBytes(append(p.commands, commandWithFields), string(fields))
	}
}

// Len returns the number of commands, which is also the number of results.
func (p *Proposal) Len() int { return p.count }

// SizeBytes returns an upper bound on the number of bytes that Append adds.
func (p *Proposal) SizeBytes() int {
	const headerBytes = 32
	return headerBytes + len(p.commands)
}

// Append adds the proposal to a log entry or a message.
func (p *Proposal) Append(buf []byte) []byte {
	buf = binenc.AppendUint(buf, p.Revision)
	// At InitialLevel, flags is 0 or 1, which a level 1 build decodes as a bool.
	flags := (max(p.Level, InitialLevel) - InitialLevel) << 1
	if p.RequiresLatestView {
		flags |= 1
	}
	buf = binenc.AppendUint(buf, flags)
	buf = binenc.AppendInt(buf, p.DeadlineMs)
	buf = binenc.AppendCount(buf, p.count)
	return binenc.AppendBytes(buf, p.commands)
}

// ReadProposal reads what Append wrote. The result shares the reader's input.
func ReadProposal(r *binenc.Reader) Proposal {
	revision, flags := r.Uint(), r.Uint()
	p := Proposal{
		Revision: revision, RequiresLatestView: flags&1 != 0, Level: flags>>1 + InitialLevel,
		DeadlineMs: r.Int(), count: r.Count(), commands: r.Bytes(),
	}
	r.Require(p.count <= len(p.commands))
	return p
}
