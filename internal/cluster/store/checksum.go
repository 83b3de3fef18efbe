package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// bbolt checksums only its two meta pages, so every value is stored with a format
// version as its prefix and a CRC-32C as its suffix.

// valueVersion is the format version of every value but the format file.
const valueVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var errChecksum = errors.New("checksum mismatch")

// encodeWithChecksum returns the version, the bytes that appendPayload adds, and a checksum.
// The checksum also covers externalData, which is stored separately.
func encodeWithChecksum(externalData []byte, appendPayload func([]byte) []byte) []byte {
	value := appendPayload(append(make([]byte, 0, 64), valueVersion))
	return binary.LittleEndian.AppendUint32(value, computeChecksum(value, externalData))
}

// decodeWithChecksum verifies value and returns a reader of its payload.
func decodeWithChecksum(value, externalData []byte) (binenc.Reader, error) {
	end := len(value) - crc32.Size
	if end < 1 || binary.LittleEndian.Uint32(value[end:]) != computeChecksum(value[:end], externalData) {
		return binenc.Reader{}, errChecksum
	}
	if value[0] != valueVersion {
		return binenc.Reader{}, fmt.Errorf("value version %d: %w", value[0], fsm.ErrNewerFormat)
	}
	return binenc.NewReader(value[1:end]), nil
}

func computeChecksum(value, externalData []byte) uint32 {
	return crc32.Update(crc32.Checksum(value, castagnoli), castagnoli, externalData)
}

// newReadError wraps a failure to decode location. It is ErrCorrupt unless the format is newer.
func newReadError(location string, err error) error {
	if errors.Is(err, fsm.ErrNewerFormat) {
		return fmt.Errorf("%s: %w", location, err)
	}
	return newCorruptionError("%s: %v", location, err)
}
