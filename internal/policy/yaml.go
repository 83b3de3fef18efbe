package policy

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxTextBytes is the maximum size of a policy's text.
const MaxTextBytes = 1 << 20

// The YAML parser's running time grows with the product of depth, key length and value count, and
// quadratically with the keys of one mapping. checkComplexity enforces these limits before the
// parser runs.
const (
	maxDepth     = 16
	maxKeyBytes  = MaxIdentifierBytes
	maxTokens    = 300_000
	maxBlockKeys = 2 * MaxRoutes
)

// The limits at cluster level 1. A document that exceeds one requires level 2.
const (
	level1MaxTextBytes = 256 << 10
	level1MaxTokens    = 50_000
	level1MaxValues    = 100_000
	// level1MaxBlockEntries counts keys and list items that start in the same column.
	level1MaxBlockEntries = 2000
)

// decodeText converts raw to UTF-8, using and removing any byte-order mark.
func decodeText(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	return text, err
}

// normalizeText converts the contents of a file to UTF-8 with LF line endings.
func normalizeText(raw []byte) ([]byte, error) {
	if len(raw) > MaxTextBytes {
		return nil, fmt.Errorf("the policy is larger than %d bytes: it has %d", MaxTextBytes, len(raw))
	}
	text, err := decodeText(raw)
	if err != nil {
		return nil, fmt.Errorf("the policy is not text: %w", err)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the policy contains NUL bytes: save it as UTF-8")
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

// parseYAML returns the one YAML document in text.
func (d *document) parseYAML(text []byte) (body ast.Node, err error) {
	// A panic in the parser would recur on every node at every replay of the log.
	defer func() {
		if recover() != nil {
			body, err = nil, errors.New("the policy is not valid YAML or JSON")
		}
	}()
	tokens := lexer.Tokenize(string(text))
	if err := d.checkComplexity(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, newLineError(syntax.GetToken(), "not valid YAML or JSON: "+syntax.GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("the policy is not valid YAML or JSON: %w", err)
	}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, newLineError(document.Body.GetToken(),
				"found a second document; a policy must be a single YAML document")
		}
		body = document.Body
	}
	if body == nil {
		return nil, errors.New("the policy is empty")
	}
	return body, nil
}

// checkComplexity enforces maxTokens, maxDepth, maxKeyBytes and maxBlockKeys, rejects YAML tags,
// and requires level 2 if a level 1 limit is exceeded.
func (d *document) checkComplexity(tokens token.Tokens) error {
	if len(tokens) > maxTokens {
		return fmt.Errorf("the policy has %d YAML tokens (maximum %d)", len(tokens), maxTokens)
	}
	if len(tokens) > level1MaxTokens {
		value{doc: d}.requireLevel(2, fmt.Sprintf("a text of more than %d YAML tokens", level1MaxTokens))
	}
	type block struct{ column, entries, keys int }
	var flowDepth int
	// open is the stack of indented blocks that enclose the current token. open[0] is the document.
	open := []block{{}}
	addEntry := func(at *token.Token) {
		if flowDepth > 0 {
			return
		}
		for len(open) > 1 && open[len(open)-1].column > at.Position.Column {
			open = open[:len(open)-1]
		}
		if open[len(open)-1].column < at.Position.Column {
			open = append(open, block{column: at.Position.Column})
		}
		current := &open[len(open)-1]
		if current.entries++; current.entries == level1MaxBlockEntries+1 {
			value{doc: d, position: at}.requireLevel(2,
				fmt.Sprintf("a block of more than %d keys and items", level1MaxBlockEntries))
		}
		if at.Type != token.SequenceEntryType {
			current.keys++
		}
	}
	for _, t := range tokens {
		switch t.Type {
		case token.TagType:
			return newLineError(t, "YAML tags are not supported; put a value that starts with ! in quotes")
		case token.SequenceStartType, token.MappingStartType:
			flowDepth++
		case token.SequenceEndType, token.MappingEndType:
			flowDepth = max(flowDepth-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			addEntry(t)
		}
		if t.NextType() == token.MappingValueType {
			if len(t.Value) > maxKeyBytes {
				return newLineError(t, fmt.Sprintf("a key has %d bytes (maximum %d)", len(t.Value), maxKeyBytes))
			}
			addEntry(t)
		}
		if open[len(open)-1].keys > maxBlockKeys {
			return newLineError(t, fmt.Sprintf("more than %d keys in one block", maxBlockKeys))
		}
		if flowDepth+len(open)-1 > maxDepth {
			return newLineError(t, fmt.Sprintf("nested more than %d levels deep", maxDepth))
		}
	}
	return nil
}

// aliasBinder maps each alias to the closest preceding anchor with the same name.
type aliasBinder struct {
	anchors map[string]ast.Node
	targets map[*ast.AliasNode]ast.Node
}

func bindAliases(body ast.Node) map[*ast.AliasNode]ast.Node {
	binder := aliasBinder{map[string]ast.Node{}, map[*ast.AliasNode]ast.Node{}}
	ast.Walk(binder, body)
	return binder.targets
}

func (b aliasBinder) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.AnchorNode:
		b.anchors[getScalarText(node.Name)] = node.Value
	case *ast.AliasNode:
		b.targets[node] = b.anchors[getScalarText(node.Value)]
	}
	return b
}

// getScalarText returns the source text of a scalar, without quotes. node may be nil.
func getScalarText(node ast.Node) string {
	if node == nil || node.GetToken() == nil {
		return ""
	}
	return node.GetToken().Value
}

func newLineError(t *token.Token, message string) error {
	if t == nil || t.Position == nil {
		return errors.New(message)
	}
	return fmt.Errorf("line %d: %s", t.Position.Line, message)
}
