package reconcile

import (
	"strings"
	"testing"
)

func TestPlaceholdersInExemptPathsAreRejected(t *testing.T) {
	for _, pattern := range []string{"/static/:name", "/static/{name}", "/static/<name>"} {
		_, err := Run(t.Context(), Options{ExemptPaths: []string{pattern}}, nil)
		if err == nil || !strings.Contains(err.Error(), "write *") {
			t.Errorf("%s: actual error %v, expected one that suggests *", pattern, err)
		}
	}
}
