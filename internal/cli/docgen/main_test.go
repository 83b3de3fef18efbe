package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedPagesAreUpToDate(t *testing.T) {
	for _, pageName := range pageNames {
		expected, err := renderPage(pageName)
		if err != nil {
			t.Fatal(err)
		}
		actual, err := os.ReadFile(filepath.Join("../../../docs/reference", pageName))
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(actual, expected) {
			t.Errorf("docs/reference/%s is out of date; run `go generate ./internal/cli`", pageName)
		}
	}
}
