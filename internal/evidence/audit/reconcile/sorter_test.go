package reconcile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestSorterLeavesNoFileAfterEarlyClose(t *testing.T) {
	directory, errStop := t.TempDir(), errors.New("stop")
	s := startSorter(t.Context(), directory, 10)
	for i := range 5000 {
		if err := s.add(fmt.Append(nil, i)); err != nil {
			t.Fatal(err)
		}
	}
	err := s.drain(func([]byte) error { return errStop })
	s.close()
	if entries, _ := os.ReadDir(directory); !errors.Is(err, errStop) || len(entries) > 0 {
		t.Errorf("error %v and files %v, expected the visitor's error and no files", err, entries)
	}
}

func TestSorterReportsUnusableTempDirectory(t *testing.T) {
	regularFile := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(regularFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s := startSorter(t.Context(), regularFile, 10)
	defer s.close()
	var err error
	for i := 0; i < 5000 && err == nil; i++ {
		err = s.add(fmt.Append(nil, i))
	}
	if err == nil {
		t.Error("add succeeded 5000 times, expected an error")
	}
}
