package policy

import (
	"regexp"
	"strings"
)

// The placeholder syntaxes of common web frameworks. Each pattern is applied to one path segment.
var (
	// segmentPlaceholder matches :id, {id}, <id>, <int:id> and [id].
	segmentPlaceholder = regexp.MustCompile(
		`^(:[\pL_][\pL\d_-]*|\{[\pL_][\pL\d_-]*\}|<([\w-]+:)?[\pL_][\pL\d_-]*>|\[[\pL_][\pL\d_]*\])$`)
	// restPlaceholder matches <path:rest>, <rest..>, [...rest], [[...rest]] and :rest+.
	restPlaceholder = regexp.MustCompile(`^(<path:\w+>|<\w+\.\.>|\[\.\.\.\w+\]|\[\[\.\.\.\w+\]\]|:\w+\+)$`)
	// patternSyntax matches a segment with any other placeholder or regular expression.
	// A colon after a letter or digit is literal, as in models/gemini:generateContent.
	patternSyntax = regexp.MustCompile(`[*{}<>\[\]|^\\]|(^|[^\pL\d]):|^\(|\.\+|\$$`)
)

// splitPathPattern returns the segments of a path pattern, with "*" for each that
// matches any one segment. isPrefix is true if any further segments may follow.
func splitPathPattern(path string) (segments []string, isPrefix, hasTrailingSlash bool) {
	path, hasTrailingSlash = strings.CutSuffix(path, "/")
	segments = strings.Split(path, "/")[1:]
	if last := len(segments) - 1; last >= 0 && (segments[last] == "*" || restPlaceholder.MatchString(segments[last])) {
		segments, isPrefix, hasTrailingSlash = segments[:last], true, false
	}
	for i, segment := range segments {
		if segmentPlaceholder.MatchString(segment) && !restPlaceholder.MatchString(segment) {
			segments[i] = "*"
		}
	}
	return segments, isPrefix, hasTrailingSlash
}

// suggestPathPattern returns path with * for each segment that has another router's
// placeholder or a regular expression. It returns path itself if there is none.
func suggestPathPattern(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if patternSyntax.MatchString(segment) {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

// hasUnsupportedPlaceholder reports whether the router would match pattern syntax in path literally.
func hasUnsupportedPlaceholder(path string) bool {
	segments, _, _ := splitPathPattern(path)
	for _, segment := range segments {
		if segment != "*" && patternSyntax.MatchString(segment) {
			return true
		}
	}
	return false
}

// removeBracePlaceholders returns path with a literal segment in place of each {name}.
func removeBracePlaceholders(path string) string {
	return mapSegments(path, func(segment string) string {
		if strings.HasPrefix(segment, "{") && segmentPlaceholder.MatchString(segment) {
			return "x"
		}
		return segment
	})
}
