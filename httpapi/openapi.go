package httpapi

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"
)

// openAPIFragments has one fragment of the OpenAPI document for each feature.
//
//go:embed openapi/*.yaml
var openAPIFragments embed.FS

var loadOpenAPIDocument = sync.OnceValue(func() []byte {
	document, err := mergeFragments(openAPIFragments)
	if err != nil {
		panic(err) // The fragments are embedded, and a test merges them.
	}
	return document
})

func serveOpenAPI(c *gin.Context) {
	writeResponse(c, http.StatusOK, contentTypeJSON, loadOpenAPIDocument())
}

func mergeFragments(fragments fs.FS) ([]byte, error) {
	names, err := fs.Glob(fragments, "openapi/*.yaml")
	if err != nil {
		return nil, err
	}
	document := map[string]any{}
	for _, name := range names {
		var fragment map[string]any
		text, err := fs.ReadFile(fragments, name)
		if err == nil {
			err = yaml.Unmarshal(text, &fragment)
		}
		if err == nil {
			err = mergeObjects(document, fragment)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return json.Marshal(document, json.Deterministic(true))
}

// mergeObjects merges source into destination recursively. Overwriting a value is an error.
func mergeObjects(destination, source map[string]any) error {
	for name, value := range source {
		oldValue, exists := destination[name]
		oldObject, _ := oldValue.(map[string]any)
		newObject, _ := value.(map[string]any)
		switch {
		case !exists:
			destination[name] = value
		case oldObject == nil || newObject == nil:
			return fmt.Errorf("%s is also defined in another fragment", name)
		default:
			if err := mergeObjects(oldObject, newObject); err != nil {
				return fmt.Errorf("%s/%w", name, err)
			}
		}
	}
	return nil
}
