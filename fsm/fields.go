package fsm

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// FieldTag identifies an optional field. The values are persisted.
type FieldTag uint8

// The field tags. A tag is never reused, and each has an entry in fieldDefinitions.
const (
	// FieldName is the name of a restriction or backend.
	FieldName FieldTag = 1
	// FieldRule is the text of a restriction.
	FieldRule FieldTag = 2
	// FieldExpiresAtMs is the expiry of a restriction, in cluster time.
	FieldExpiresAtMs FieldTag = 3
	// FieldLatency, FieldErrorRate and FieldQueueDepth are a backend's metrics, in millionths.
	FieldLatency    FieldTag = 4
	FieldErrorRate  FieldTag = 5
	FieldQueueDepth FieldTag = 6
	// FieldPrecedingDenials is the number of denials and replays since the previous allowed
	// request or settlement.
	FieldPrecedingDenials FieldTag = 9
	// FieldTokenSecret, FieldTokenRole and FieldIdempotencyKey describe the Caller of a change.
	// No record carries them.
	FieldTokenSecret    FieldTag = 10
	FieldTokenRole      FieldTag = 11
	FieldIdempotencyKey FieldTag = 12
	// FieldZoneTables is the policy.ZoneTables of a policy or restriction.
	FieldZoneTables FieldTag = 20
	// FieldGatewayID marks a request whose ID a gateway supplied. Its decision is cached under
	// the credentials that it presented instead of its Scope, because a retry may resolve to a
	// different caller, for example after a token expires. Its Fingerprint must come from
	// CombineFingerprints.
	FieldGatewayID FieldTag = 30
	// FieldFailedAuthentication marks a request that presented only invalid credentials.
	FieldFailedAuthentication FieldTag = 31
	// FieldNoDelay marks a request that must not be delayed by a leaky bucket; see DelayRequired.
	// Its value is ignored, and no record carries it.
	FieldNoDelay FieldTag = 32
)

var fieldDefinitions = map[FieldTag]FieldDefinition{
	FieldName:                 {Name: "name", Type: TextField, MinLevel: 2},
	FieldRule:                 {Name: "rule", Type: TextField, MinLevel: 2},
	FieldExpiresAtMs:          {Name: "expires_at_cluster_time_ms", Type: IntField, MinLevel: 2},
	FieldLatency:              {Name: "latency_ms_millionths", Type: IntField, MinLevel: 2},
	FieldErrorRate:            {Name: "error_rate_millionths", Type: IntField, MinLevel: 2},
	FieldQueueDepth:           {Name: "queue_depth_millionths", Type: IntField, MinLevel: 2},
	FieldPrecedingDenials:     {Name: "preceding_denials", Type: IntField, MinLevel: 2},
	FieldTokenSecret:          {Name: "token_secret_sha256", Type: BytesField, MinLevel: 2},
	FieldTokenRole:            {Name: "token_role", Type: TextField, MinLevel: 2},
	FieldIdempotencyKey:       {Name: "idempotency_key_sha256", Type: BytesField, MinLevel: 2},
	FieldZoneTables:           {Name: "zone_tables", Type: BytesField, MinLevel: 2},
	FieldGatewayID:            {Name: "gateway_request_id", Type: IntField, MinLevel: 2},
	FieldFailedAuthentication: {Name: "failed_authentication", Type: IntField, MinLevel: 2},
	FieldNoDelay:              {Name: "no_delay", Type: IntField, MinLevel: 2},
}

// FieldType determines how a field's value is encoded and exported.
type FieldType uint8

// The field types.
const (
	// BytesField is exported in hex.
	BytesField FieldType = iota
	// TextField holds UTF-8.
	TextField
	// IntField holds a signed varint.
	IntField
)

// FieldDefinition describes a FieldTag.
type FieldDefinition struct {
	// Name is the field's key in an export.
	Name string
	Type FieldType
	// MinLevel is the lowest level at which a command may carry the field.
	MinLevel uint64
}

// Definition returns the zero value for a tag that this build does not know.
func (t FieldTag) Definition() FieldDefinition { return fieldDefinitions[t] }

// FindFieldTag returns the tag whose definition has that name.
func FindFieldTag(name string) (FieldTag, bool) {
	for tag, definition := range fieldDefinitions {
		if definition.Name == name {
			return tag, true
		}
	}
	return 0, false
}

// Fields is the optional part of a command or record: (tag, length, value)
// triples in ascending order of tag. The log, receipts, the ledger and exports
// carry it as a whole, so a new field changes none of their formats.
type Fields string

// All yields each tag with its encoded value.
func (f Fields) All() iter.Seq2[FieldTag, string] {
	return func(yield func(FieldTag, string) bool) {
		for rest := string(f); rest != ""; {
			length, lengthSize := binary.Uvarint([]byte(rest[1:min(len(rest), 1+binary.MaxVarintLen32)]))
			end := 1 + lengthSize + int(length)
			if !yield(FieldTag(rest[0]), rest[1+lengthSize:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Get returns the value of a BytesField or TextField.
func (f Fields) Get(tag FieldTag) (value string, ok bool) {
	for candidate, value := range f.All() {
		if candidate == tag {
			return value, true
		}
	}
	return "", false
}

// GetInt returns the value of an IntField.
func (f Fields) GetInt(tag FieldTag) (value int64, ok bool) {
	encoded, ok := f.Get(tag)
	value, _ = binary.Varint([]byte(encoded))
	return value, ok
}

// With returns a copy in which a BytesField or TextField has that value.
func (f Fields) With(tag FieldTag, value string) Fields {
	var before, after []byte
	for other, otherValue := range f.All() {
		if other < tag {
			before = binenc.AppendBytes(append(before, byte(other)), otherValue)
		} else if other > tag {
			after = binenc.AppendBytes(append(after, byte(other)), otherValue)
		}
	}
	return Fields(append(binenc.AppendBytes(append(before, byte(tag)), value), after...))
}

// WithInt returns a copy in which an IntField has that value.
func (f Fields) WithInt(tag FieldTag, value int64) Fields {
	return f.With(tag, string(binenc.AppendInt(nil, value)))
}

func (f Fields) minLevel() uint64 {
	level := uint64(InitialLevel)
	for tag := range f.All() {
		level = max(level, tag.Definition().MinLevel)
	}
	return level
}

// ParseFields checks encoded fields. It returns ErrNewerFormat for an unknown tag.
func ParseFields(encoded []byte) (Fields, error) {
	r := binenc.NewReader(encoded)
	for previous := FieldTag(0); r.More(); {
		tag := FieldTag(r.Byte())
		if tag.Definition().Name == "" {
			return "", fmt.Errorf("field tag %d: %w", tag, ErrNewerFormat)
		}
		r.Bytes()
		r.Require(tag > previous)
		previous = tag
	}
	if r.Err() != nil {
		return "", r.Err()
	}
	return Fields(encoded), nil
}

// ReadFields reads length-prefixed fields from stored data whose version the
// caller has checked, so an unknown tag fails the reader.
func ReadFields(r *binenc.Reader) Fields {
	fields, err := ParseFields(r.Bytes())
	r.Require(err == nil)
	return fields
}
