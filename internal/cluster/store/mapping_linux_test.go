package store

import (
	"bytes"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/procfs"
)

func readResidentFileBytes(t *testing.T) int {
	self, err := procfs.Self()
	requireNoError(t, err)
	status, err := self.NewStatus()
	requireNoError(t, err)
	return int(status.RssFile + status.RssShmem)
}

func TestUnmappedLogFreesResidentMemoryAndStaysReadable(t *testing.T) {
	s, err := openTestStore(t.TempDir())
	requireNoError(t, err)
	defer s.Close()
	large, actual := newEntry(1, 1, 16<<20), new(raft.Log)
	requireNoError(t, s.Log.StoreLog(large), s.Log.GetLog(1, actual))
	mappedBytes := readResidentFileBytes(t)
	s.Log.unmappedAt = time.Time{}
	requireNoError(t, s.Stable.SetUint64([]byte("term"), 1))
	if freedBytes := mappedBytes - readResidentFileBytes(t); freedBytes < len(large.Data)/2 {
		t.Errorf("only %d bytes of resident memory were freed", freedBytes)
	}
	if requireNoError(t, s.Log.GetLog(1, actual)); !bytes.Equal(actual.Data, large.Data) {
		t.Error("the entry was read back with different data")
	}
}
