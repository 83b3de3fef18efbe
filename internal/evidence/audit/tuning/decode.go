package tuning

import (
	"slices"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// decodeDocument returns a valid policy with its aliases and << merges expanded.
//
// The YAML library keeps both a merged key and the key that overrides it. So each
// << is moved to the end of its mapping, and then the first of equal keys is kept.
func decodeDocument(text []byte) (document yaml.MapSlice, err error) {
	file, err := parser.ParseBytes(text, 0)
	if err != nil {
		return nil, err
	}
	for _, node := range ast.FilterFile(ast.MappingType, file) {
		mapping, _ := node.(*ast.MappingNode)
		i := slices.IndexFunc(mapping.Values, func(pair *ast.MappingValueNode) bool { return pair.Key.IsMergeKey() })
		if i >= 0 {
			mapping.Values = slices.Concat(mapping.Values[:i], mapping.Values[i+1:], mapping.Values[i:i+1])
		}
	}
	for _, part := range file.Docs {
		if part.Body != nil && part.Body.Type() != ast.DirectiveType {
			err = yaml.NodeToValue(part.Body, &document, yaml.UseOrderedMap(), yaml.AllowDuplicateMapKey())
		}
	}
	return removeOverriddenKeys(document), err
}

func removeOverriddenKeys(mapping yaml.MapSlice) yaml.MapSlice {
	kept, isSeen := yaml.MapSlice{}, map[any]bool{}
	for _, field := range mapping {
		if !isSeen[field.Key] {
			isSeen[field.Key] = true
			kept = append(kept, yaml.MapItem{Key: field.Key, Value: normalizeValue(field.Value)})
		}
	}
	return kept
}

// normalizeValue applies removeOverriddenKeys to every mapping in value.
func normalizeValue(value any) any {
	switch value := value.(type) {
	case yaml.MapSlice:
		return removeOverriddenKeys(value)
	case []any:
		for i := range value {
			value[i] = normalizeValue(value[i])
		}
	}
	return value
}
