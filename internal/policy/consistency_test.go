package policy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestLowerTierIsNoMorePermissive(t *testing.T) {
	const base = "{name: base, capacity: 100, refill: 100/1m}"
	for name, c := range map[string]struct {
		lower, higher string
		accepted      bool
	}{
		"equal tiers":                  {base, base, true},
		"the same rate in other units": {base, "{name: base, capacity: 100, refill: 5/3s}", true},
		"a smaller capacity above":     {base, "{name: base, capacity: 99, refill: 200/1m}", false},
		"a slower refill above":        {base, "{name: base, capacity: 200, refill: 5999/1h}", false},
		"a limit only below":           {base + ", {name: day, capacity: 500, refill: 500/1d}", base, true},
		"a large limit only above":     {base, base + ", {name: t, per: tenant, capacity: 900, refill: 900/1m}", true},
		"a small limit only above":     {base, base + ", {name: day, capacity: 500, refill: 500/1d}", false},
		"a month above a day": {
			base + ", {name: day, capacity: 500, refill: 500/1d}",
			base + ", {name: month, capacity: 20000, refill: 20000/30d}", true,
		},
		"cost bounds requests": {
			base, base + ", {name: n, counts: requests, capacity: 100, refill: 2/s}", true,
		},
		"requests do not bound cost": {
			base + ", {name: n, counts: requests, capacity: 1, refill: 1/1d}",
			base + ", {name: x, capacity: 50, refill: 1/s}", false,
		},
		"a key does not bound its user": {
			base + ", {name: k, per: api_key, capacity: 1, refill: 1/1d}",
			base + ", {name: x, capacity: 50, refill: 1/s}", false,
		},
		"fewer models above": {
			base + ", {name: m, models: [a, b], capacity: 5, refill: 5/1h}",
			base + ", {name: m, models: [a], capacity: 9, refill: 9/1h}", true,
		},
		"more models above": {
			base + ", {name: m, models: [a], capacity: 5, refill: 5/1h}",
			base + ", {name: m, models: [a, b], capacity: 9, refill: 9/1h}", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			const format = "version: 1\ntiers:\n- {name: lo, limits: [%s]}\n- {name: hi, limits: [%s]}"
			_, err := Parse(fmt.Appendf(nil, format, c.lower, c.higher))
			if c.accepted {
				assertEqual(t, err, nil)
			} else {
				assertErrorContains(t, err, "line 4: ", `tier "lo" is more permissive than "hi"`)
			}
		})
	}
}

func TestCheckSuccessor(t *testing.T) {
	current, next := mustParse(t, fullPolicy), editFullPolicy(t, "version: 7", "version: 8")
	assertEqual(t, CheckSuccessor(nil, current), nil)
	assertEqual(t, CheckSuccessor(current, mustParse(t, next)), nil)
	assertErrorContains(t, CheckSuccessor(current, current), "version 7 is not newer")
	assertErrorContains(t, CheckSuccessor(mustParse(t, next), current), "version 7 is not newer than version 8")
	assertErrorContains(t,
		CheckSuccessor(current, mustParse(t, strings.Replace(next, "per: api_key", "per: session", 1))),
		`"large" is per api_key`)
}

func TestCompare(t *testing.T) {
	from := mustParse(t, fullPolicy)
	edits := strings.NewReplacer("capacity: 10,", "capacity: 11,", "gpt-small", "gpt-tiny", "90s", "90000ms # the same")
	to := mustParse(t, edits.Replace(fullPolicy))
	assertEqual(t, Compare(from, to), []Change{
		{
			"tiers[free].limits[requests]",
			"capacity 10, refill 10/30s, requests per principal",
			"capacity 11, refill 10/30s, requests per principal",
		},
		{"routes[chat].cost.models[gpt-tiny]", "", "0.1"},
		{"routes[chat].cost.models[gpt-small]", "0.1", ""},
	})
}

// If Compare ignored a key, `policy diff` would hide changes to it from a reviewer.
func TestCompareDetectsEveryEdit(t *testing.T) {
	from, validEditCount := mustParse(t, fullPolicy), 0
	swaps := map[string]string{
		"true":        "false",
		"false":       "true",
		"403":         "429",
		"api_key":     "session",
		"openai_chat": "openai_responses",
		"RS256":       "PS256",
		"POST":        "PUT",
		"s":           "ms",
	}
	for _, span := range regexp.MustCompile(`\w+`).FindAllStringIndex(fullPolicy, -1) {
		word := fullPolicy[span[0]:span[1]]
		replacement, swapped := swaps[word]
		if !swapped {
			replacement = "1" + word
		}
		to, err := Parse([]byte(fullPolicy[:span[0]] + replacement + fullPolicy[span[1]:]))
		if err != nil || span[0] < strings.Index(fullPolicy, "version") {
			continue
		}
		if validEditCount++; len(Compare(from, to)) == 0 {
			t.Errorf("no change is reported for %q in %q", replacement, fullPolicy[span[0]-10:span[1]])
		}
	}
	if validEditCount < 70 {
		t.Errorf("only %d edits made a valid policy", validEditCount)
	}
}
