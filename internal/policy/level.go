package policy

import "fmt"

// LevelRequirement is the lowest cluster level whose parser accepts a policy or
// rule. The state machine rejects a text above the cluster's level, as a member
// that runs an older release does.
type LevelRequirement struct {
	MinLevel uint64
	// MinLevelFeature names the first feature of the text that needs MinLevel.
	MinLevelFeature string
}

// requireLevel records that feature, which is located at v, requires a cluster level of at least
// level.
//
//nolint:unparam // Each call site documents its level.
func (v value) requireLevel(level uint64, feature string) {
	if level <= v.doc.level.MinLevel {
		return
	}
	if v.position != nil {
		feature = fmt.Sprintf("%s (line %d)", feature, v.position.Position.Line)
	}
	v.doc.level = LevelRequirement{MinLevel: level, MinLevelFeature: feature}
}
