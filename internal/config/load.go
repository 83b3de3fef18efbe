package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/v2"
	"github.com/spf13/pflag"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
)

// Load reads and validates a node's settings from the file at path, the environment, and the flags that AddFlags
// defined. path may be empty, and flags may be nil.
func Load(path string, flags *pflag.FlagSet) (*Node, error) {
	return loadSettings(path, func(s Setting) (text, source string) {
		if flags != nil && flags.Changed(s.FlagName()) {
			return flags.Lookup(s.FlagName()).Value.String(), "--" + s.FlagName()
		}
		return os.Getenv(s.VariableName()), s.VariableName()
	})
}

// LoadFile is Load without flags or the environment.
func LoadFile(path string) (*Node, error) {
	return loadSettings(path, func(Setting) (text, source string) { return "", "" })
}

// overrideLookup returns the value that overrides a setting of the file, or "", and the name of its flag or
// environment variable.
type overrideLookup func(Setting) (text, source string)

func loadSettings(path string, lookupOverride overrideLookup) (*Node, error) {
	merged := koanf.New(".")
	if path != "" {
		if err := merged.Load(yamlFile(path), nil); err != nil {
			return nil, err
		}
	}
	for _, s := range Settings {
		if err := s.resolveValue(merged, filepath.Dir(path), lookupOverride); err != nil {
			return nil, err
		}
	}
	node, err := decodeSettings(merged)
	if err == nil {
		node.Peer.Advertise = cmp.Or(node.Peer.Advertise, node.Peer.Bind)
		node.Gossip.Advertise = cmp.Or(node.Gossip.Advertise, node.Gossip.Bind)
		err = node.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(path, "settings"), err)
	}
	return node, nil
}

// resolveValue stores in merged the value of s from the source with the highest precedence.
func (s Setting) resolveValue(merged *koanf.Koanf, fileDir string, lookupOverride overrideLookup) error {
	if err := s.validateType(merged); err != nil {
		return err
	}
	text, source := lookupOverride(s)
	baseDir := ""
	if text == "" {
		text, baseDir = cmp.Or(merged.String(s.Key), s.Default), fileDir
		if text == "" || s.kind != pathSetting && (merged.Get(s.Key) != nil || s.Default == "") {
			return nil
		}
	}
	switch s.kind {
	case pathSetting:
		if !filepath.IsAbs(text) {
			text = filepath.Join(baseDir, text)
		}
		absolute, err := filepath.Abs(text)
		if err != nil {
			return err
		}
		return merged.Set(s.Key, absolute)
	case listSetting:
		var list []map[string]string
		if err := textfile.ParseYAML([]byte(text), &list); err != nil {
			return fmt.Errorf("%s must be a list in YAML or JSON: %w", source, err)
		}
		return merged.Set(s.Key, list)
	default:
		return merged.Set(s.Key, text)
	}
}

// validateType rejects a value in the file whose type is wrong, which resolveValue would otherwise overwrite or
// convert silently.
func (s Setting) validateType(merged *koanf.Koanf) error {
	if section, key, nested := strings.Cut(s.Key, "."); nested {
		if _, isMap := merged.Get(section).(map[string]any); !isMap && merged.Get(section) != nil {
			return fmt.Errorf("%s must be a mapping with keys such as %s", section, key)
		}
	}
	if _, isString := merged.Get(s.Key).(string); s.kind == pathSetting && !isString && merged.Get(s.Key) != nil {
		return fmt.Errorf("%s must be a path; put it in quotes", s.Key)
	}
	return nil
}

func decodeSettings(merged *koanf.Koanf) (*Node, error) {
	var node Node
	var metadata mapstructure.Metadata
	err := merged.UnmarshalWithConf("", &node, koanf.UnmarshalConf{
		Tag: "yaml",
		DecoderConfig: &mapstructure.DecoderConfig{
			Metadata: &metadata,
			// Match case-sensitively. Otherwise a misspelled `Deadline` would be accepted and then overridden by
			// the default.
			MatchName:  func(key, field string) bool { return key == field },
			DecodeHook: mapstructure.ComposeDecodeHookFunc(decodeQuantity, mapstructure.StringToBoolHookFunc()),
		},
	})
	if cause, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return nil, fmt.Errorf("%s: %w", cause.Name(), cause.Unwrap())
	}
	if err != nil {
		return nil, err
	}
	if len(metadata.Unused) > 0 {
		slices.Sort(metadata.Unused)
		return nil, fmt.Errorf("unknown setting %s; `quorumgate serve --help` lists them all",
			strings.Join(metadata.Unused, ", "))
	}
	return &node, nil
}

// yamlFile is a koanf.Provider.
type yamlFile string

func (f yamlFile) ReadBytes() ([]byte, error) { return textfile.Read(string(f)) }

func (f yamlFile) Read() (map[string]any, error) {
	values := map[string]any{}
	return values, textfile.ReadYAML(string(f), &values)
}
