package policy

import (
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
)

// pathTransforms lists the normalizations that proxies and backends may apply to a path before
// routing. Any of them may be applied, in any order and more than once.
var pathTransforms = []func(string) string{
	func(path string) string { return unescapePath(path, isUnreserved) },
	func(path string) string { return unescapePath(path, func(c byte) bool { return c != '/' }) },
	func(path string) string { return unescapePath(path, func(byte) bool { return true }) },
	func(path string) string { return strings.ReplaceAll(path, `\`, "/") },
	func(path string) string { return cutAtAny(path, "?#\x00") },
	func(path string) string { return cutAtAny(path, ";") },
	func(path string) string { return mapSegments(path, func(s string) string { return cutAtAny(s, ";") }) },
	func(path string) string { return mapSegments(path, trimSpaceAndControl) },
	strings.NewReplacer("\t", "", "\r", "", "\n", "").Replace,
	mergeSlashes,
	removeDotSegments,
	removeAuthority,
}

// isCanonicalPath reports whether every backend interprets path in the same way: it is lowercase,
// has no trailing slash, and is unchanged by pathTransforms.
func isCanonicalPath(path string) bool {
	for i := range len(path) {
		c := path[i]
		if c == '/' {
			if i+1 == len(path) || path[i+1] == '/' || path[i+1] == '.' {
				return false
			}
		} else if !isUnreserved(c) || 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return true
}

// listPathVariants returns every path that pathTransforms can derive from path, including path
// itself. It stops early once it has more than maxCount results.
func listPathVariants(path string, maxCount int) []string {
	variants := []string{path}
	for i := 0; i < len(variants) && len(variants) <= maxCount; i++ {
		for _, transform := range pathTransforms {
			variants = appendUnique(variants, transform(variants[i]))
		}
	}
	return variants
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' ||
		c == '~'
}

// unescapePath percent-decodes the bytes that shouldDecode selects. Malformed escapes are left
// unchanged.
func unescapePath(path string, shouldDecode func(byte) bool) string {
	decoded := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		c := path[i]
		if c == '%' && i+2 < len(path) {
			var escaped [1]byte
			if _, err := hex.Decode(escaped[:], []byte(path[i+1:i+3])); err == nil && shouldDecode(escaped[0]) {
				c = escaped[0]
				i += 2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

func cutAtAny(text, delimiters string) string {
	if end := strings.IndexAny(text, delimiters); end >= 0 {
		return text[:end]
	}
	return text
}

func trimSpaceAndControl(segment string) string {
	return strings.TrimFunc(segment, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

func mapSegments(path string, transform func(string) string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = transform(segment)
	}
	return strings.Join(segments, "/")
}

func mergeSlashes(path string) string {
	return string(slices.CompactFunc([]byte(path), func(a, b byte) bool { return a == '/' && b == '/' }))
}

// removeDotSegments resolves "." and "..". Like RFC 3986 and unlike path.Clean, it keeps empty
// segments.
func removeDotSegments(path string) string {
	var kept []string
	segments := strings.Split(path, "/")[1:]
	for i, segment := range segments {
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// removeAuthority converts //host/path to /path, as a URL parser does.
func removeAuthority(path string) string {
	if !strings.HasPrefix(path, "//") {
		return path
	}
	_, rest, _ := strings.Cut(strings.TrimLeft(path, "/"), "/")
	return "/" + rest
}
