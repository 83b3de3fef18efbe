package fsm

import (
	"errors"
	"fmt"
)

// A cluster level is a set of commands, policy keys and state machine behaviours. The level is
// replicated (View.Level) and is raised only after every member's build supports the new value, so
// a command has the same effect on every node.
const (
	// InitialLevel is the level of a state before any RaiseLevel.
	InitialLevel = 1
	// MaxLevel is the highest level that this build supports.
	MaxLevel = 2
)

// Format versions. Each is the first byte of its format and is incremented independently of the
// others. A version above 1 is written only at level 2 or higher.
const (
	entryVersion = 1
	// SnapshotVersion 2 adds the frames whose kinds are above frameEnd.
	SnapshotVersion = 2
	// RecordVersion 2 adds Fields. A record without any remains version 1.
	RecordVersion = 2
)

// ErrNewerFormat means that the data requires a newer build. The node must stop, because skipping
// the data would make it diverge from other replicas.
var ErrNewerFormat = errors.New("data format is not supported by this build; run a newer quorumgate")

// LevelError rejects a command that needs a higher level than the cluster's.
type LevelError struct {
	// Feature describes the command or setting that requires RequiredLevel.
	Feature       string
	RequiredLevel uint64
	ClusterLevel  uint64
}

func (e *LevelError) Error() string {
	return fmt.Sprintf(
		"%s needs cluster level %d, but the cluster is at level %d; the level is raised once every member "+
			"runs a release that supports it (see `quorumgate status`)",
		e.Feature,
		e.RequiredLevel,
		e.ClusterLevel,
	)
}

// CheckLevel returns a *LevelError if feature needs a requiredLevel above the View's.
func (v *View) CheckLevel(requiredLevel uint64, feature string) error {
	if requiredLevel <= v.Level {
		return nil
	}
	return &LevelError{Feature: feature, RequiredLevel: requiredLevel, ClusterLevel: v.Level}
}

// checkVersion returns ErrNewerFormat for a version above maxVersion.
func checkVersion(format string, version, maxVersion byte) error {
	if version > maxVersion {
		return fmt.Errorf("%s version %d: %w", format, version, ErrNewerFormat)
	}
	return nil
}

func (s *State) raiseLevel(level uint64, record *Record) {
	if level > s.view.Level {
		record.Change.Text = fmt.Sprint(level)
		s.emitRecord(record)
		// A request derived at the previous level might not find the cached decision of its first attempt.
		s.publishView(false, func(v *View) { v.Level = level })
	}
}

// setRecordFields sets the Fields of a change record, unless one of them is unavailable at the
// current level.
func (s *State) setRecordFields(record *Record, fields Fields) {
	if fields.minLevel() <= s.view.Level {
		record.Change.Fields = fields
	}
}
