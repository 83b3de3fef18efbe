package httpapi

import (
	"maps"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/quorumgate/quorumgate/api"
)

func TestOpenAPIIsValidAndDescribesExactlyTheRoutes(t *testing.T) {
	if before, _, found := strings.Cut(string(loadOpenAPIDocument()), `":null`); found {
		t.Fatalf("unexpected null after %s; the YAML library cannot resolve an alias to an anchor in the same parent",
			before[max(0, len(before)-200):])
	}
	document, err := openapi3.NewLoader().LoadFromData(loadOpenAPIDocument())
	if err != nil {
		t.Fatal(err)
	}
	if err := document.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	described := map[string]bool{}
	for path, decision := range document.Paths.Map() {
		for method := range decision.Operations() {
			described[method+" "+path] = true
		}
	}
	// The gate accepts any method, so it is served ahead of gin's routes.
	maps.DeleteFunc(described, func(route string, _ bool) bool { return strings.Contains(route, " "+api.PathGate) })
	parameter := regexp.MustCompile(`[:*](\w+)`)
	for _, route := range new(server).newRouter().Routes() {
		name := route.Method + " " + parameter.ReplaceAllString(route.Path, "{$1}")
		if !described[name] {
			t.Errorf("%s is served but not described; add it to a file in httpapi/openapi/", name)
		}
		delete(described, name)
	}
	for name := range described {
		t.Errorf("%s is described but not served", name)
	}
}

func TestFragmentsMergeWithoutOverwriting(t *testing.T) {
	fragments := fstest.MapFS{
		"openapi/a.yaml": {Data: []byte("x: {a: 1}")},
		"openapi/b.yaml": {Data: []byte("x: {b: 2}")},
	}
	if actual, err := mergeFragments(fragments); string(actual) != `{"x":{"a":1,"b":2}}` {
		t.Errorf("actual %s, %v", actual, err)
	}
	fragments["openapi/c.yaml"] = &fstest.MapFile{Data: []byte("x: {a: 3}")}
	if _, err := mergeFragments(fragments); err == nil || !strings.Contains(err.Error(), "c.yaml: x/a") {
		t.Errorf("actual %v", err)
	}
}
