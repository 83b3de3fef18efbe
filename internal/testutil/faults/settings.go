package faults

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// SettingsEnvVar names the environment variable that holds the path of the settings.
const SettingsEnvVar = "QUORUMGATE_FAULTS"

// SettingsPollInterval is the maximum delay before a node applies new settings.
const SettingsPollInterval = 5 * time.Millisecond

// Settings lists the faults to inject into one node.
type Settings struct {
	WallOffsetMs int64 `json:"wall_offset_ms,omitzero"`
	Disk         Disk  `json:"disk,omitzero"`
	// Proxy is the address through which the node dials its peers.
	Proxy       string      `json:"proxy,omitzero"`
	InjectedBug InjectedBug `json:"sabotage,omitzero"`
}

// Disk is a disk fault. The empty value means no fault.
type Disk string

// The values of Disk.
const (
	DiskFull Disk = "full"
	DiskHung Disk = "hung"
)

// InjectedBug is a deliberate bug, used to verify that the checkers detect violations.
type InjectedBug string

// The values of InjectedBug.
const (
	NoDeduplication   InjectedBug = "no-deduplication"
	ReplyBeforeCommit InjectedBug = "reply-before-commit"
	WallClockRefill   InjectedBug = "wall-clock-refill"
)

// InjectedBugs lists every InjectedBug.
var InjectedBugs = []InjectedBug{NoDeduplication, ReplyBeforeCommit, WallClockRefill}

// Write atomically replaces the settings at path. It does not sync, because that
// would delay the start of the fault.
func (s Settings) Write(path string) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Injector applies the settings in one file to one node.
type Injector struct {
	path  string
	start time.Time

	mu       sync.Mutex
	settings Settings
	readAt   time.Time
}

// NewInjector returns an Injector that polls the settings at path.
func NewInjector(path string) *Injector { return &Injector{path: path, start: time.Now()} }

// Settings returns the current settings. It panics if they cannot be read, because
// a test could otherwise pass without any fault being injected.
func (i *Injector) Settings() Settings {
	i.mu.Lock()
	defer i.mu.Unlock()
	if time.Since(i.readAt) < SettingsPollInterval {
		return i.settings
	}
	i.settings, i.readAt = Settings{}, time.Now()
	text, err := os.ReadFile(i.path)
	if err == nil {
		err = json.Unmarshal(text, &i.settings, json.RejectUnknownMembers(true))
	}
	if err != nil {
		panic(fmt.Sprintf("%s: %v", SettingsEnvVar, err))
	}
	return i.settings
}

// WallMs returns the host's wall time plus Settings.WallOffsetMs.
func (i *Injector) WallMs() int64 { return time.Now().Add(i.wallOffset()).UnixMilli() }

// Monotonic returns the time since NewInjector. Under WallClockRefill it
// jumps with the wall clock.
func (i *Injector) Monotonic() time.Duration {
	if i.Settings().InjectedBug == WallClockRefill {
		return time.Since(i.start) + i.wallOffset()
	}
	return time.Since(i.start)
}

func (i *Injector) wallOffset() time.Duration {
	return time.Duration(i.Settings().WallOffsetMs) * time.Millisecond
}
