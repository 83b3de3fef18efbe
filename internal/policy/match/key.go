package match

import (
	"crypto/sha256"
	"net/netip"
	"strings"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// Key identifies one counter of a rule. It is zero for a rule without count_by, which has a single
// counter.
type Key [16]byte

// ComputeKey hashes the characteristics of request that rule counts by. All requests that lack a
// signal share one value for it. A missing API key, session or attribute is replaced with the
// caller's identity, so that omitting it does not bypass the rule.
func ComputeKey(rule *policy.Rule, request *Request) Key {
	if len(rule.CountBy) == 0 {
		return Key{}
	}
	var scratch [256]byte
	buf := scratch[:0]
	for _, characteristic := range rule.CountBy {
		buf = append(buf, byte(characteristic.Kind))
		switch characteristic.Kind {
		case policy.ByTenant:
			buf = binenc.AppendBytes(buf, request.Tenant)
		case policy.ByPrincipal:
			buf = request.appendValueOrCaller(buf, "", "")
		case policy.ByAPIKey:
			buf = request.appendValueOrCaller(buf, request.Tenant, request.APIKey)
		case policy.BySession:
			buf = request.appendValueOrCaller(buf, request.Tenant, request.Session)
		case policy.ByAttribute:
			// Login forms usually ignore case and surrounding spaces in a user name.
			buf = request.appendValueOrCaller(buf, characteristic.Attribute,
				strings.ToLower(strings.TrimSpace(request.Attributes[characteristic.Attribute])))
		case policy.ByModel:
			buf = binenc.AppendBytes(buf, request.Model)
		case policy.ByIP, policy.ByIPPrefix:
			buf = appendPrefix(buf, request.Signals.IP, &characteristic)
		case policy.ByASN:
			buf = binenc.AppendUint(buf, uint64(request.Signals.ASN))
		case policy.ByCountry:
			buf = binenc.AppendBytes(buf, request.Signals.Country)
		case policy.ByJA3:
			buf = binenc.AppendBytes(buf, request.Signals.JA3)
		case policy.ByJA4:
			buf = binenc.AppendBytes(buf, request.Signals.JA4)
		}
	}
	digest := sha256.Sum256(buf)
	return Key(digest[:])
}

// appendValueOrCaller appends namespace and value or, if value is empty, the caller's tenant and
// principal.
func (request *Request) appendValueOrCaller(buf []byte, namespace, value string) []byte {
	if buf = binenc.AppendBool(buf, value == ""); value == "" {
		namespace, value = request.Tenant, request.Principal
	}
	return binenc.AppendBytes(binenc.AppendBytes(buf, namespace), value)
}

func appendPrefix(buf []byte, address netip.Addr, characteristic *policy.Characteristic) []byte {
	length := characteristic.IPv6Bits
	if address.Is4() {
		length = characteristic.IPv4Bits
	}
	masked := netip.PrefixFrom(address, length).Masked().Addr().As16()
	return append(append(buf, byte(address.BitLen()), byte(length)), masked[:]...)
}
