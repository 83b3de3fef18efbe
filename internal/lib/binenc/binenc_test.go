package binenc

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

func FuzzValuesRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(0), false, "")
	f.Add(uint64(math.MaxUint64), int64(math.MinInt64), true, "text\xff")
	f.Fuzz(func(t *testing.T, u uint64, i int64, b bool, text string) {
		data := AppendBool(AppendBytes(AppendUint64(AppendInt(AppendUint(nil, u), i), u), text), b)
		read := func(data []byte) (same bool, err error) {
			r := NewReader(data)
			actualU := r.Uint()
			actualI := r.IntInRange(i, i)
			actualFixed := r.Uint64()
			actualText := r.Text()
			actualB := r.Bool()
			return actualU == u && actualI == i && actualFixed == u && actualText == text && actualB == b, r.Close()
		}
		if same, err := read(data); !same || err != nil {
			t.Fatalf("%x decodes to different values: %v", data, err)
		}
		truncated, extended := data[:u%uint64(len(data))], slices.Concat(data, []byte{0})
		invalidBool := slices.Concat(data[:len(data)-1], []byte{2})
		for _, corrupted := range [][]byte{truncated, extended, invalidBool} {
			if _, err := read(corrupted); err == nil {
				t.Fatalf("%x, which is %x truncated, extended or with an invalid bool, was accepted", corrupted, data)
			}
		}
	})
}

func FuzzReaderStaysWithinItsInput(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5}, []byte("\x01\x02\x03abcdefghijkl"))
	f.Add([]byte{3, 0, 1}, bytes.Repeat([]byte{0xff}, 12))
	f.Add([]byte{3, 4}, AppendUint(nil, math.MaxUint64))
	f.Fuzz(func(t *testing.T, steps, data []byte) {
		r := NewReader(data)
		reads := []func() (zero bool){
			func() bool { return r.Uint() == 0 },
			func() bool { return r.Int() == 0 },
			func() bool { return r.Uint64() == 0 },
			func() bool { return len(r.Bytes()) == 0 },
			func() bool { return r.Count() == 0 },
			func() bool { return !r.Bool() },
		}
		for _, step := range steps {
			failedBefore, unreadBefore := r.Err() != nil, len(r.unread)
			zero := reads[int(step)%len(reads)]()
			switch failed := r.Err() != nil; {
			case failedBefore && !failed, failed && (!zero || r.More()):
				t.Fatal("a failed reader continued to read")
			case !failed && len(r.unread) >= unreadBefore:
				t.Fatal("a read succeeded on no input")
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00abc"), uint16(2))
	f.Add([]byte("\x03\x00\x00\x00abc"), uint16(2))
	f.Add([]byte("\x04\x00\x00\x00abc"), uint16(9))
	f.Add([]byte("\xff\xff\xff\xff"), uint16(9))
	f.Fuzz(func(t *testing.T, data []byte, maxBytes uint16) {
		isComplete := len(data) >= frameHeaderBytes &&
			binary.LittleEndian.Uint32(data) <= uint32(min(int(maxBytes), len(data)-frameHeaderBytes))
		source := bytes.NewReader(data)
		frame, err := ReadFrame(source, bytes.NewBufferString("stale"), int(maxBytes))
		if isComplete != (err == nil) {
			t.Fatalf("actual %v; the frame is complete and within maxBytes: %v", err, isComplete)
		}
		if !isComplete {
			return
		}
		var written bytes.Buffer
		_, err = WriteFrame(&written, []byte("stale"), func(buf []byte) []byte { return append(buf, frame...) })
		if consumed := data[:len(data)-source.Len()]; err != nil || !bytes.Equal(written.Bytes(), consumed) {
			t.Fatalf("read %x, and wrote it as %x: %v", consumed, written.Bytes(), err)
		}
	})
}
