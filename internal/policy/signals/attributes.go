package signals

import (
	"maps"
	"net/http"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// NormalizeAttributes returns attributes with each client address in canonical
// form, so that a changing port does not create a new counter. It does not modify its input.
func NormalizeAttributes(attributes map[string]string, trust *policy.SignalTrust) map[string]string {
	normalized, isCopy := attributes, false
	for name, value := range attributes {
		address := ParseClientAddress("", []string{value}, trust.AddressHop)
		if !address.IsValid() || string(address.AppendTo(make([]byte, 0, 64))) == value {
			continue
		}
		if !isCopy {
			normalized, isCopy = maps.Clone(attributes), true
		}
		normalized[name] = address.String()
	}
	return normalized
}

// ReadAttributes returns the normalized values of the attribute headers that trust names.
func ReadAttributes(header http.Header, trust *policy.SignalTrust) map[string]string {
	if len(trust.Attributes) == 0 {
		return nil
	}
	attributes := make(map[string]string, len(trust.Attributes))
	for name, headerName := range trust.Attributes {
		if address := ParseClientAddress(headerName, header[headerName], trust.AddressHop); address.IsValid() {
			attributes[name] = address.String()
		} else {
			attributes[name] = GetSingleHeader(header, headerName)
		}
	}
	return attributes
}
