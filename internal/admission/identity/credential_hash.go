package identity

import (
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// HashCredentials hashes the gateway's name and the request's credentials as they
// were sent, whether or not they verify. isPresent is false if it sent none.
//
// The hash separates the request ids of different senders. It need not resist
// chosen collisions, since end clients do not choose those ids.
func HashCredentials(p *policy.Policy, gateway *policy.Gateway, header http.Header) (hash uint32, isPresent bool) {
	// A sum does not depend on the order of the providers.
	sum := xxhash.Sum64String(gateway.Name)
	addValue := func(value string) {
		if value != "" {
			sum, isPresent = sum+xxhash.Sum64String(value), true
		}
	}
	for _, name := range policy.APIKeyHeaders {
		for _, value := range header[name] {
			addValue(value)
		}
	}
	for i := range p.Providers {
		if provider := &p.Providers[i]; !isReadEarlier(provider, p.Providers[:i]) {
			visitProviderValues(provider, header, addValue)
		}
	}
	if names := gateway.Identity; names != nil {
		// These are rotated apart, so that exchanging two values changes the sum.
		for _, name := range [...]string{names.TenantHeader, names.PrincipalHeader} {
			for _, value := range header[name] {
				sum = sum<<1 | sum>>63
				addValue(value)
			}
		}
	}
	return uint32(sum >> 32), isPresent
}

// isReadEarlier reports whether provider's header or cookie is an API key header or an earlier provider's.
func isReadEarlier(provider *policy.Provider, earlier []policy.Provider) bool {
	for i := range earlier {
		if earlier[i].Header == provider.Header && earlier[i].Cookie == provider.Cookie {
			return true
		}
	}
	return slices.Contains(policy.APIKeyHeaders[:], provider.Header)
}

func visitProviderValues(provider *policy.Provider, header http.Header, visit func(value string)) {
	if provider.Cookie == "" {
		for _, value := range header[provider.Header] {
			visit(value)
		}
		return
	}
	for _, line := range header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			if name, value, _ := strings.Cut(pair, "="); strings.TrimSpace(name) == provider.Cookie {
				visit(value)
			}
		}
	}
}
