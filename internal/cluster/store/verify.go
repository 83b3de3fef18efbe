package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// databaseContents is the metadata of a verified database.
type databaseContents struct {
	firstIndex, lastIndex uint64
	anchor                Anchor
	values                map[string][]byte
}

// verifyDatabase reads the entire database in read-only mode, and verifies every checksum.
func verifyDatabase(path string) (contents databaseContents, err error) {
	readOnly := &bbolt.Options{ReadOnly: true, Timeout: time.Second}
	location := logFile
	err = runRecoveringPanics(func() error {
		if err := checkPages(path, readOnly); err != nil {
			return err
		}
		db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: readOnly})
		if err != nil {
			return err
		}
		defer db.Close()
		location = "the node ID and vote in " + logFile
		if contents.values, err = readStable(db); err != nil {
			return err
		}
		location = "the end of the log"
		tailRow, err := readTail(db)
		if err != nil {
			return err
		}
		key, err := db.FirstIndex()
		if err != nil {
			return err
		}
		if key != tailKey {
			contents.firstIndex = key >> chunkBits
		}
		contents.anchor = tailRow.anchor
		// Every entry up to the tail's index must exist. After a crash, the log may also continue past it.
		isExpected := func(index uint64) bool {
			return contents.lastIndex < tailRow.lastIndex || index > 0 && entryExists(db, index)
		}
		for index := contents.firstIndex; isExpected(index); index++ {
			location = fmt.Sprintf("log entry %d", index)
			if err := readEntry(db, index, new(raft.Log)); err != nil {
				return err
			}
			contents.lastIndex = index
		}
		return nil
	})
	if errors.Is(err, os.ErrPermission) {
		return contents, err
	} else if err != nil {
		return contents, newReadError(location, err)
	}
	return contents, nil
}

func entryExists(db raft.LogStore, index uint64) bool {
	return !errors.Is(db.GetLog(firstRowKey(index), new(raft.Log)), raft.ErrLogNotFound)
}

// checkPages detects corruption that bbolt would ignore or crash on.
func checkPages(path string, options *bbolt.Options) error {
	if err := checkMetaPages(path); err != nil {
		return err
	}
	db, err := bbolt.Open(path, 0, options)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Size() < tx.Size() {
			return fmt.Errorf("the file is truncated to %d of %d bytes", info.Size(), tx.Size())
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				if string(key) <= string(previous) {
					return errors.New("its keys are out of order")
				}
				previous = key
				return nil
			})
		})
	})
}

// checkMetaPages requires both of bbolt's meta pages to be valid. If the newer one is
// corrupt, bbolt silently rolls back one commit, and loses an acknowledged entry or vote.
// A power loss cannot partially write a meta page, because it fits in one sector.
func checkMetaPages(path string) error {
	const metaOffset, pageSizeOffset, checksumOffset = 16, 8, 56
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var meta [checksumOffset + 8]byte
	for page, offset := 0, int64(metaOffset); page < 2; page++ {
		if _, err := file.ReadAt(meta[:], offset); err != nil {
			return fmt.Errorf("the file is truncated: %w", err)
		}
		hash := fnv.New64a()
		hash.Write(meta[:checksumOffset])
		if hash.Sum64() != binary.NativeEndian.Uint64(meta[checksumOffset:]) {
			return fmt.Errorf("meta page %d: %w", page, errChecksum)
		}
		offset += int64(binary.NativeEndian.Uint32(meta[pageSizeOffset:]))
	}
	return nil
}

// runRecoveringPanics runs operation, and converts the panics and memory faults that a
// corrupt page causes in bbolt into errors.
func runRecoveringPanics(operation func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable page: %v", cause)
		}
	}()
	return operation()
}
