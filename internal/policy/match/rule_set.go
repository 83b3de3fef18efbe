package match

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// ruleSet is a bit set of indexes into Index.rules.
type ruleSet [(policy.MaxRules + policy.MaxRestrictions + 63) / 64]uint64

func (s *ruleSet) add(ruleIndex int) { s[ruleIndex/64] |= 1 << (ruleIndex % 64) }

func (s *ruleSet) unionWith(other *ruleSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func (s *ruleSet) intersectWith(other *ruleSet) {
	for i := range s {
		s[i] &= other[i]
	}
}

// conditionIndex is an inverted index for one kind of condition, from each value to the rules that
// list it.
type conditionIndex[V comparable] struct {
	// unconstrained holds the rules that do not have this condition.
	unconstrained ruleSet
	rulesByValue  map[V]*ruleSet
}

func (c *conditionIndex[V]) add(ruleIndex int, values ...V) {
	if len(values) == 0 {
		c.unconstrained.add(ruleIndex)
	}
	for _, value := range values {
		if c.rulesByValue == nil {
			c.rulesByValue = map[V]*ruleSet{}
		}
		if c.rulesByValue[value] == nil {
			c.rulesByValue[value] = new(ruleSet)
		}
		c.rulesByValue[value].add(ruleIndex)
	}
}

// filterRules removes from rules every rule whose condition lists none of values.
func (c *conditionIndex[V]) filterRules(rules *ruleSet, values ...V) {
	if c.rulesByValue == nil {
		return
	}
	matching := c.unconstrained
	for _, value := range values {
		if valueRules := c.rulesByValue[value]; valueRules != nil {
			matching.unionWith(valueRules)
		}
	}
	rules.intersectWith(&matching)
}

// prefixIndex indexes IP prefixes. A lookup takes one map access for each prefix length in use.
type prefixIndex struct {
	conditionIndex[netip.Prefix]
	// lengths holds the prefix lengths in use, for IPv4 at index 0 and IPv6 at index 1.
	lengths [2][]int
}

func (r *prefixIndex) add(ruleIndex int, prefixes []netip.Prefix) {
	r.conditionIndex.add(ruleIndex, prefixes...)
	for _, prefix := range prefixes {
		if lengths := &r.lengths[prefix.Addr().BitLen()/128]; !slices.Contains(*lengths, prefix.Bits()) {
			*lengths = append(*lengths, prefix.Bits())
		}
	}
}

func (r *prefixIndex) filterRules(rules *ruleSet, address netip.Addr) {
	containing := make([]netip.Prefix, 0, 8)
	for _, length := range r.lengths[address.BitLen()/128] {
		containing = append(containing, netip.PrefixFrom(address, length).Masked())
	}
	r.conditionIndex.filterRules(rules, containing...)
}

// substringIndex finds all of its substrings in one pass over a text, by looking up each bigram
// (pair of bytes) of the text.
type substringIndex struct {
	conditionIndex[string]
	bigramBitmap       [1 << 10]uint64
	substringsByBigram map[uint16][]string
	// singleBytes holds the substrings that are too short to have a bigram.
	singleBytes []string
}

func getLeadingBigram(text string) uint16 { return uint16(text[0])<<8 | uint16(text[1]) }

func (s *substringIndex) add(ruleIndex int, substrings []string) {
	for _, substring := range substrings {
		switch {
		case s.rulesByValue[substring] != nil:
		case len(substring) < 2:
			s.singleBytes = append(s.singleBytes, substring)
		default:
			bigram := getLeadingBigram(substring)
			s.bigramBitmap[bigram/64] |= 1 << (bigram % 64)
			s.substringsByBigram[bigram] = append(s.substringsByBigram[bigram], substring)
		}
	}
	s.conditionIndex.add(ruleIndex, substrings...)
}

func (s *substringIndex) filterRules(rules *ruleSet, text string) {
	if s.rulesByValue == nil {
		return
	}
	matching := s.unconstrained
	text = strings.ToLower(text)
	for _, substring := range s.singleBytes {
		if strings.Contains(text, substring) {
			matching.unionWith(s.rulesByValue[substring])
		}
	}
	for ; len(text) >= 2; text = text[1:] {
		if bigram := getLeadingBigram(text); s.bigramBitmap[bigram/64]&(1<<(bigram%64)) != 0 {
			for _, substring := range s.substringsByBigram[bigram] {
				if strings.HasPrefix(text, substring) {
					matching.unionWith(s.rulesByValue[substring])
				}
			}
		}
	}
	rules.intersectWith(&matching)
}
