package policy

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"strconv"
	"testing"
)

// goldenCase is one line of the corpus that the level 1 release wrote. The corpus is never regenerated.
type goldenCase struct {
	// QuotedText is a Go string literal, because some texts are not UTF-8.
	QuotedText string `json:"quoted_text"`
	// IsRule selects ParseRule instead of Parse.
	IsRule bool `json:"is_rule"`
	// Parsed is empty for a text that was rejected.
	Parsed string `json:"parsed"`
}

// parseAtLevel1 returns the description of text, or "" and the reason why a cluster at level 1 rejects it.
func parseAtLevel1(text string, isRule bool) (description, rejection string) {
	var requirement LevelRequirement
	if isRule {
		rule, err := ParseRule([]byte(text))
		if err != nil {
			return "", err.Error()
		}
		description, requirement = describeGoldenRule(rule), rule.LevelRequirement
	} else {
		parsed, err := Parse([]byte(text))
		if err != nil {
			return "", err.Error()
		}
		description, requirement = describeGoldenPolicy(parsed), parsed.LevelRequirement
	}
	if requirement.MinLevel > 1 {
		return "", requirement.MinLevelFeature + " needs a higher level"
	}
	return description, ""
}

// Every node parses a policy when it applies the log entry, so a different result would make replicas diverge.
func TestGoldenCorpusParsesIdenticallyAtLevel1(t *testing.T) {
	file, err := os.Open("testdata/level1-corpus.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	lines, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	const expectedCaseCount = 1472
	caseCount := 0
	for decoder := json.NewDecoder(lines); decoder.More(); caseCount++ {
		var expected goldenCase
		if err := decoder.Decode(&expected); err != nil {
			t.Fatal(err)
		}
		text, err := strconv.Unquote(expected.QuotedText)
		if err != nil {
			t.Fatal(err)
		}
		switch actual, rejection := parseAtLevel1(text, expected.IsRule); {
		case actual == expected.Parsed:
		case expected.Parsed == "":
			t.Errorf(
				"case %d: level 1 rejects this text, so the parser must call requireLevel: %.900q",
				caseCount,
				text,
			)
		case actual == "":
			t.Errorf("case %d: level 1 accepts this text, but it is rejected (%s): %.900q", caseCount, rejection, text)
		default:
			t.Errorf("case %d: %.900q parses as\n%.2000s\nexpected\n%.2000s", caseCount, text, actual, expected.Parsed)
		}
	}
	if caseCount != expectedCaseCount {
		t.Errorf("the corpus has %d cases, expected %d", caseCount, expectedCaseCount)
	}
}
