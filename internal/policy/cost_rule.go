package policy

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/quorumgate/quorumgate/bucket"
)

// API names the format of a request's body.
type API uint8

// The formats from which a cost can be derived.
const (
	OpenAIChat API = iota
	OpenAICompletions
	OpenAIResponses
	OpenAIEmbeddings
	AnthropicMessages
)

var apiNames = []string{
	"openai_chat", "openai_completions", "openai_responses", "openai_embeddings", "anthropic_messages",
}

func (a API) String() string { return apiNames[a] }

// Weight is a multiplier, in thousandths.
type Weight int64

// UnitWeight is the weight 1.0.
const UnitWeight Weight = 1000

const maxWeight = 1_000_000

func (w Weight) String() string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%03d", w/UnitWeight, w%UnitWeight), "0"), ".")
}

// CostRule computes the cost of a request from its body.
type CostRule struct {
	API           API
	BytesPerToken int64
	// InputWeight and OutputWeight are the cost units per input and output token.
	InputWeight  Weight
	OutputWeight Weight
	PerToolUnits int64
	// Models maps a model name to a multiplier for its token cost. If it is empty, every model has
	// UnitWeight.
	Models map[string]Weight
}

// readCost reads a fixed cost, or a rule and its default.
func readCost(cost value) (units int64, rule *CostRule) {
	if _, isRule := cost.node.(*ast.MappingNode); !isRule {
		return cost.readUnits(), nil
	}
	fields := cost.readFields("api",
		"default", "bytes_per_token", "input_weight", "output_weight", "per_tool", "models")
	if api := fields.get("api"); !api.isPresent() {
		api.reportTypeError(strings.Join(apiNames, " or "))
	}
	rule = &CostRule{
		API:           API(fields.get("api").readEnum(apiNames...)),
		BytesPerToken: fields.get("bytes_per_token").readIntOr(4, 1, 100),
		InputWeight:   fields.get("input_weight").readWeight(),
		OutputWeight:  fields.get("output_weight").readWeight(),
		PerToolUnits:  fields.get("per_tool").readIntOr(0, 0, bucket.MaxUnits),
		Models:        map[string]Weight{},
	}
	for _, model := range fields.get("models").readMapping(maxModels).entries {
		model.reportError(CheckIdentifier(model.key))
		model.reportValidationError(checkModelName(model.key))
		if strings.Contains(model.key, "*") {
			model.reportErrorf("model names are matched exactly, with no wildcards")
		}
		rule.Models[model.key] = model.readWeight()
	}
	return fields.get("default").readUnits(), rule
}

var (
	weightPattern   = regexp.MustCompile(`^(0|[1-9][0-9]*)(?:\.([0-9]{1,3}))?$`)
	exponentPattern = regexp.MustCompile(`^[0-9]{1,20}(\.[0-9]{1,20})?[eE][+-]?[0-9]{1,2}$`)
)

// readWeight parses the decimal digits directly, to avoid floating-point rounding. An absent value
// is UnitWeight.
func (v value) readWeight() Weight {
	if !v.isPresent() {
		return UnitWeight
	}
	_, isString := v.node.(*ast.StringNode)
	if parts := weightPattern.FindStringSubmatch(getScalarText(v.node)); parts != nil && !isString {
		digits := strings.TrimLeft(parts[1]+(parts[2] + "000")[:3], "0")
		if thousandths, ok := parseInt(digits, 1, maxWeight*int64(UnitWeight)); ok {
			return Weight(thousandths)
		}
	}
	// JSON encoders may write 0.25 as 2.5e-1.
	if text := getScalarText(v.node); exponentPattern.MatchString(text) && !v.isQuoted() {
		number, _ := new(big.Rat).SetString(text)
		digits := number.Mul(number, big.NewRat(int64(UnitWeight), 1)).RatString()
		if thousandths, ok := parseInt(digits, 1, maxWeight*int64(UnitWeight)); ok {
			v.requireLevel(2, "a number with an exponent")
			return Weight(thousandths)
		}
	}
	v.reportTypeError(fmt.Sprintf("a number from 0.001 to %d with at most three decimals", maxWeight))
	return UnitWeight
}
