package disk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestIncrementalSyncWriterWritesAllBytesAndBoundsUnsyncedData(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w, random := IncrementalSyncWriter{File: file}, rand.NewChaCha8([32]byte{})
	var expected []byte
	for _, size := range []int{0, 1, syncIntervalBytes - 1, syncIntervalBytes, 5, 2*syncIntervalBytes + 7} {
		chunk := make([]byte, size)
		_, _ = random.Read(chunk)
		expected = append(expected, chunk...)
		if n, err := w.Write(chunk); n != size || err != nil || w.unsyncedBytes != len(expected)%syncIntervalBytes {
			t.Fatalf("a write of %d bytes returned %d and left %d unsynced: %v", size, n, w.unsyncedBytes, err)
		}
	}
	if actual, err := os.ReadFile(file.Name()); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("the file content differs: %d bytes, expected %d (error %v)", len(actual), len(expected), err)
	}
}
