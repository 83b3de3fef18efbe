package tuning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// rewritePolicy returns the YAML of the next version of recorded, with limits as its base limits. Comments are
// not preserved.
func rewritePolicy(recorded *recordedPolicy, limits []BaseLimit) ([]byte, error) {
	document, err := decodeDocument(recorded.text)
	if err != nil {
		return nil, err
	}
	tiers := getMappingList(document, "tiers")
	for i := range min(len(tiers), len(limits)) {
		list := getMappingList(tiers[i], "limits")
		isBaseLimit := func(l yaml.MapSlice) bool { return slices.Contains(l, newMapItem("name", policy.BaseLimit)) }
		if baseIndex := slices.IndexFunc(list, isBaseLimit); baseIndex >= 0 {
			list[baseIndex] = encodeBaseLimit(limits[i], findBaseLimit(recorded.Tiers[i]))
		}
		tiers[i] = replaceMapItem(tiers[i], newMapItem("limits", list))
	}
	document = replaceMapItem(document, newMapItem("version", recorded.Version+1))
	document = replaceMapItem(document, newMapItem("tiers", tiers))
	text, err := yaml.MarshalWithOptions(document, yaml.IndentSequence(true))
	if err != nil {
		return nil, err
	}
	candidate, err := policy.Parse(text)
	if err != nil {
		return nil, err
	}
	// Match by suffix, because anonymous callers may inherit the first tier's base limit.
	for _, change := range policy.Compare(recorded.Policy, candidate) {
		if change.Path != "version" && !strings.HasSuffix(change.Path, ".limits["+policy.BaseLimit+"]") {
			return nil, fmt.Errorf("rewriting the policy would change %s; copy the limits into it instead", change.Path)
		}
	}
	return text, nil
}

// encodeBaseLimit returns limit as YAML. It is a leaky bucket if old is one, and otherwise a token bucket.
func encodeBaseLimit(limit BaseLimit, old *policy.Limit) yaml.MapSlice {
	fields := yaml.MapSlice{
		newMapItem("name", policy.BaseLimit),
		newMapItem("capacity", limit.CapacityUnits),
		newMapItem("refill", limit.FormatRefill()),
	}
	if old.Counts != policy.CountsCost {
		fields = append(fields, newMapItem("counts", old.Counts.String()))
	}
	if old.Algorithm == bucket.LeakyBucket {
		fields = append(fields, newMapItem("algorithm", policy.AlgorithmName(old.Algorithm)))
	}
	return fields
}

func newMapItem[V string | int64 | []yaml.MapSlice](key string, value V) yaml.MapItem {
	return yaml.MapItem{Key: key, Value: value}
}

// replaceMapItem returns a copy of mapping in which replacement overwrites the item with the same key.
func replaceMapItem(mapping yaml.MapSlice, replacement yaml.MapItem) yaml.MapSlice {
	mapping = slices.Clone(mapping)
	for i := range mapping {
		if mapping[i].Key == replacement.Key {
			mapping[i] = replacement
		}
	}
	return mapping
}

func getMappingList(mapping yaml.MapSlice, key string) (list []yaml.MapSlice) {
	for _, field := range mapping {
		if members, ok := field.Value.([]any); ok && field.Key == key {
			for _, member := range members {
				inner, _ := member.(yaml.MapSlice)
				list = append(list, inner)
			}
		}
	}
	return list
}
