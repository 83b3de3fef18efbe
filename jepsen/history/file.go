package history

import (
	"fmt"
	"os"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var durationsAsNanoseconds = jsonv1.FormatDurationAsNano(true)

// Save writes the history as JSON, with times in nanoseconds.
func (h *History) Save(path string) error {
	text, err := json.Marshal(h, durationsAsNanoseconds)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// Load reads a history that Save wrote.
func Load(path string) (*History, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var h History
	if err := json.Unmarshal(text, &h, durationsAsNanoseconds, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("%s is not a history: %w", path, err)
	}
	if len(h.Policy.Tiers) == 0 {
		return nil, fmt.Errorf("%s is not a history: it has no policy", path)
	}
	return &h, nil
}
