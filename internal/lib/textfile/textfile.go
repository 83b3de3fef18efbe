package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the maximum size of a file after conversion to UTF-8.
const MaxBytes = 1 << 20

// Read returns the file at path as UTF-8, with LF line endings and no byte-order mark.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, MaxBytes)
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

// ReadYAML decodes the file at path into target with ParseYAML.
func ReadYAML[T any](path string, target *T) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	if err := ParseYAML(text, target); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// ParseYAML decodes text into target. It rejects unknown fields, duplicate keys and multiple documents.
func ParseYAML[T any](text []byte, target *T) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text), yaml.Strict())
	err := decoder.Decode(target)
	if yamlErr, ok := errors.AsType[yaml.Error](err); ok && yamlErr.GetToken() != nil {
		return fmt.Errorf("line %d: %s", yamlErr.GetToken().Position.Line, yamlErr.GetMessage())
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var nextDocument T
	if err := decoder.Decode(&nextDocument); !errors.Is(err, io.EOF) {
		return errors.New("there is more than one YAML document; remove the `---` between them")
	}
	return nil
}

// FormatYAML encodes value as YAML with indented sequences.
func FormatYAML[T any](value T) ([]byte, error) {
	return yaml.MarshalWithOptions(value, yaml.IndentSequence(true))
}
