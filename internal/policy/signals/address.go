package signals

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// The value of cloudFrontAddressHeader always ends in a port and has no brackets around an IPv6
// address, so only the header name distinguishes the port from the last group of the address.
const cloudFrontAddressHeader = "Cloudfront-Viewer-Address"

// ParseClientAddress returns the address at position hop, counted from 1 at the
// end of the list that lines form; hop 0 means 1. The result is invalid if that
// entry is absent or is not an address. headerName may be empty.
//
// Proxies append, so parsing runs from the end and never reaches the entries
// that the end client wrote.
func ParseClientAddress(headerName string, lines []string, hop int) netip.Addr {
	for _, line := range slices.Backward(lines) {
		hasParameters := strings.Contains(line, "=")
		for line != "" {
			var entry string
			if line, entry = cutLastElement(line, ',', hasParameters); entry == "" {
				continue
			}
			if hop--; hop <= 0 {
				return parseListEntry(entry, headerName == cloudFrontAddressHeader)
			}
		}
	}
	return netip.Addr{}
}

// cutLastElement splits text at its last separator and trims the element after
// it. With skipQuoted, it ignores separators inside quoted strings.
func cutLastElement(text string, separator byte, skipQuoted bool) (remainder, element string) {
	inQuotes := false
	for i := len(text) - 1; i >= 0; i-- {
		switch {
		case text[i] == separator && !inQuotes:
			return text[:i], strings.TrimSpace(text[i+1:])
		case text[i] == '"' && skipQuoted:
			inQuotes = !inQuotes || i > 0 && text[i-1] == '\\'
		}
	}
	return "", strings.TrimSpace(text)
}

// parseListEntry parses an address, or the "for" parameter of an RFC 7239 element.
func parseListEntry(entry string, endsInPort bool) netip.Addr {
	if !strings.Contains(entry, "=") {
		return parseNode(entry, endsInPort)
	}
	for entry != "" {
		var parameter string
		entry, parameter = cutLastElement(entry, ';', true)
		if name, node, _ := strings.Cut(parameter, "="); strings.EqualFold(strings.TrimSpace(name), "for") {
			return parseNode(node, endsInPort)
		}
	}
	return netip.Addr{}
}

// parseNode parses one address with optional quotes, brackets and port.
func parseNode(node string, endsInPort bool) netip.Addr {
	node = strings.Trim(node, "\"' \t")
	if bracketed, ok := strings.CutPrefix(node, "["); ok {
		host, suffix, closed := strings.Cut(bracketed, "]")
		if port, hasPort := strings.CutPrefix(suffix, ":"); !closed || suffix != "" && (!hasPort || !isPort(port)) {
			return netip.Addr{}
		}
		return parseHost(host)
	}
	colonIndex := strings.LastIndexByte(node, ':')
	if colonIndex < 0 || !isPort(node[colonIndex+1:]) {
		return parseHost(node)
	}
	preferred, fallback := node, node[:colonIndex]
	if endsInPort || strings.IndexByte(node, ':') == colonIndex {
		preferred, fallback = fallback, preferred
	}
	if address := parseHost(preferred); address.IsValid() {
		return address
	}
	return parseHost(fallback)
}

// isPort accepts a port number, or an obfuscated port of RFC 7239.
func isPort(text string) bool {
	if text == "" || strings.Trim(text, "0123456789") != "" {
		return strings.HasPrefix(text, "_")
	}
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

func parseHost(host string) netip.Addr {
	// A failed ParseAddr allocates, so most other text is ruled out first.
	withoutZone, _, _ := strings.Cut(host, "%")
	if !strings.ContainsAny(withoutZone, ".:") || strings.TrimLeft(withoutZone, "0123456789.:abcdefABCDEF") != "" {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(host)
	return address.Unmap().WithZone("")
}
