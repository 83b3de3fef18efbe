package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

const (
	// maxValues is the maximum number of values in a document after alias expansion.
	maxValues = 400_000
	// maxMergeDepth limits a chain of << keys, which also detects cycles. It allows every tier to
	// merge the previous one.
	maxMergeDepth = 2 * MaxTiers
)

// document is the parser state for one text. It records only the first error. After that, every
// value is reported as absent, so callers need not check for an error after each read.
//
// The parser walks the YAML syntax tree because the library's struct decoder, even in strict mode,
// does not accept the same texts: it converts scalars (010 to 8, 1.5 to 1), treats null as absent,
// and rejects a key that overrides a merged one. It also has no limit on alias expansion.
type document struct {
	aliases    map[*ast.AliasNode]ast.Node
	valueCount int
	level      LevelRequirement
	err        error
	// validationErr is set by reportValidationError.
	validationErr error
}

// value is a YAML node with its position and key path. For an absent value, node is nil and
// position is that of the enclosing mapping.
type value struct {
	doc      *document
	node     ast.Node
	position *token.Token
	path     string
}

func (v value) isPresent() bool { return v.node != nil && v.doc.err == nil }

// reportError records reason at v, unless reason is nil or the document already has an error.
func (v value) reportError(reason error) {
	if v.doc.err == nil && reason != nil {
		v.doc.err = v.locateError(reason)
	}
}

// locateError prefixes reason with the line and the key path of v.
func (v value) locateError(reason error) error {
	return newLineError(v.position, strings.TrimPrefix(v.path+": "+reason.Error(), ": "))
}

func (v value) reportErrorf(format string, args ...any) { v.reportError(fmt.Errorf(format, args...)) }

// reportTypeError records that v is absent or does not match the description in expected.
func (v value) reportTypeError(expected string) {
	actual := fmt.Sprintf("%.60q", getScalarText(v.node))
	switch v.node.(type) {
	case nil:
		v.reportErrorf("is missing; it must be %s", expected)
		return
	case *ast.MappingNode:
		actual = "a mapping"
	case *ast.SequenceNode:
		actual = "a list"
	case *ast.NullNode:
		actual = "empty"
	case *ast.StringNode:
		if v.isQuoted() {
			actual = "the quoted string " + actual
		}
	}
	v.reportErrorf("must be %s, not %s", expected, actual)
}

// resolveChild returns the value for node, following anchors and aliases. Each step counts toward
// maxValues.
func (v value) resolveChild(node ast.Node, at *token.Token, path string) value {
	child := value{v.doc, node, at, path}
	for {
		if v.doc.valueCount++; v.doc.valueCount > maxValues {
			child.reportErrorf("aliases expand to more than %d values", maxValues)
			return child
		} else if v.doc.valueCount == level1MaxValues+1 {
			child.requireLevel(2, fmt.Sprintf("a text of more than %d values", level1MaxValues))
		}
		switch node := child.node.(type) {
		case *ast.AnchorNode:
			child.node = node.Value
		case *ast.AliasNode:
			if child.node = v.doc.aliases[node]; child.node == nil {
				child.reportErrorf("no anchor %.60q precedes this alias; put a value that starts with * in quotes",
					getScalarText(node.Value))
			}
		default:
			return child
		}
	}
}

// entry is one key of a mapping with its value.
type entry struct {
	key string
	value
}

// mapping is a YAML mapping with unique keys, in source order.
type mapping struct {
	value
	entries []entry
}

// readMapping reads a mapping of at most maxCount user-defined keys. An absent mapping is empty.
func (v value) readMapping(maxCount int) mapping { return mapping{v, v.readEntries(maxCount, 0)} }

// readEntries returns the entries of a mapping, followed by those that it merges with <<.
func (v value) readEntries(maxKeys, mergeDepth int) (entries []entry) {
	if !v.isPresent() {
		return nil
	}
	node, ok := v.node.(*ast.MappingNode)
	if !ok {
		v.reportTypeError("a mapping of keys to values")
		return nil
	}
	var mergeSources value
	lineByKey := map[string]int{}
	for _, pair := range node.Values {
		key := getScalarText(pair.Key)
		keyValue := value{doc: v.doc, position: pair.Key.GetToken(), path: v.path}
		if line, isRepeated := lineByKey[key]; isRepeated {
			keyValue.reportErrorf("key %.60q is repeated; it first appears on line %d", key, line)
		}
		lineByKey[key] = keyValue.position.Position.Line
		switch pair.Key.(type) {
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			entries = append(entries, entry{key, v.resolveChild(pair.Value, keyValue.position, v.joinPath(key))})
		case *ast.MergeKeyNode:
			keyValue.requireLevel(2, "merging with <<")
			mergeSources = v.resolveChild(pair.Value, keyValue.position, v.path)
		default:
			keyValue.reportErrorf("%.60q cannot be a key; a key must be a scalar", key)
		}
	}
	// As YAML specifies, a mapping's own keys take precedence, and then the earlier source.
	for _, source := range mergeSources.listMergeSources(mergeDepth) {
		for _, merged := range source.readEntries(maxKeys, mergeDepth+1) {
			if _, isOverridden := lineByKey[merged.key]; !isOverridden {
				lineByKey[merged.key], entries = merged.position.Position.Line, append(entries, merged)
			}
		}
	}
	if len(entries) > maxKeys {
		v.reportErrorf("has %d keys (maximum %d)", len(entries), maxKeys)
		return nil
	}
	return entries
}

// listMergeSources reads the value of a << key: one mapping or a list of them.
func (v value) listMergeSources(mergeDepth int) (sources []value) {
	if v.node == nil {
		return nil
	}
	if mergeDepth >= maxMergeDepth {
		v.reportErrorf("<< merges a mapping into itself, or is nested more than %d levels deep", maxMergeDepth)
	}
	list, isList := v.node.(*ast.SequenceNode)
	if !isList {
		return []value{v}
	}
	for _, item := range list.Values {
		sources = append(sources, v.resolveChild(item, v.position, v.path))
	}
	return sources
}

// readFields reads a mapping and rejects any key that is not in known.
func (v value) readFields(known ...string) mapping {
	const maxKeys = 64
	m := v.readMapping(maxKeys)
	for _, e := range m.entries {
		if !slices.Contains(known, e.key) {
			e.path = v.path
			e.reportErrorf("unknown key %.60q; the valid keys are %s", e.key, strings.Join(known, ", "))
		}
	}
	return m
}

// get returns the value of key, or an absent value.
func (m mapping) get(key string) value {
	for _, e := range m.entries {
		if e.key == key {
			return e.value
		}
	}
	return value{doc: m.doc, position: m.position, path: m.joinPath(key)}
}

func (m mapping) getRequired(key string) value {
	v := m.get(key)
	if !v.isPresent() {
		v.reportErrorf("is missing")
	}
	return v
}

func (m mapping) requireExactlyOne(key, otherKey string) {
	if m.get(key).isPresent() == m.get(otherKey).isPresent() {
		m.reportErrorf("requires either %s or %s, and not both", key, otherKey)
	}
}

func (v value) joinPath(key string) string { return strings.TrimPrefix(v.path+"."+key, ".") }

// readList reads a list of minCount to maxCount items. The list may be absent if minCount is 0.
func (v value) readList(minCount, maxCount int) []value {
	if v.doc.err != nil || v.node == nil && minCount == 0 {
		return nil
	}
	node, ok := v.node.(*ast.SequenceNode)
	if !ok {
		v.reportTypeError("a list")
		return nil
	}
	if n := len(node.Values); n < minCount || n > maxCount {
		v.reportErrorf("must have %d to %d items, not %d", minCount, maxCount, n)
		return nil
	}
	items := make([]value, len(node.Values))
	for i, item := range node.Values {
		items[i] = v.resolveChild(item, item.GetToken(), fmt.Sprintf("%s[%d]", v.path, i))
	}
	return items
}

// readStringSet reads an optional list of distinct strings, or a single string. An empty list is
// rejected because it could mean either all or none.
func (v value) readStringSet(maxCount int, read func(value) string) []string {
	if !v.isPresent() {
		return nil
	}
	if _, ok := v.node.(*ast.StringNode); ok {
		return []string{read(v)}
	}
	var texts []string
	isListed := map[string]bool{}
	for _, item := range v.readList(1, maxCount) {
		text := read(item)
		if isListed[text] {
			item.reportErrorf("%q is listed twice", text)
		}
		texts, isListed[text] = append(texts, text), true
	}
	return texts
}
