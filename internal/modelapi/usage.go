package modelapi

import "github.com/quorumgate/quorumgate/internal/policy"

// requestUsage is an upper bound, over all interpretations of a body, on the work that it requests
// from a model server.
type requestUsage struct {
	// textBytes is the size of the body without its token ids.
	textBytes    uint64
	tokenIDCount uint64
	toolCount    uint64

	model    string
	modelKey keyPresence

	// outputLimitTokens is the largest output token limit in the body, under the key of any API.
	outputLimitTokens uint64
	outputLimitKeys   [outputLimitKeyCount]keyPresence
	// hasZeroLimit and hasNegativeLimit record limits that some servers treat as unlimited.
	hasZeroLimit, hasNegativeLimit bool
	choiceCount, promptCount       uint64

	usesStoredConversation, usesStoredPrompt bool
}

// keyPresence records how a key occurs in a body.
type keyPresence struct {
	// hasExactKey is true if a value occurs under the exact key, which every server recognizes.
	hasExactKey bool
	// hasNull is true if null occurs under any variant of the key, which may override that value.
	hasNull bool
}

func (p keyPresence) isUnambiguous() bool { return p.hasExactKey && !p.hasNull }

// outputLimitKey identifies a key that limits the number of output tokens.
type outputLimitKey uint8

const (
	keyMaxTokens outputLimitKey = iota
	keyMaxCompletionTokens
	keyMaxOutputTokens
	// keyExtension covers keys that only some servers support. They can raise the limit, but do not
	// guarantee one.
	keyExtension
	outputLimitKeyCount
)

// getOutputBounds returns the number of requested outputs, the token limit of each, and whether
// every server would enforce that limit.
func (u *requestUsage) getOutputBounds(api policy.API) (outputCount, limitTokens uint64, isLimited bool) {
	outputCount = max(u.choiceCount, 1)
	isLimited = u.outputLimitKeys[keyMaxTokens].isUnambiguous()
	switch api {
	case policy.OpenAIEmbeddings:
		return 0, 0, true
	case policy.AnthropicMessages:
		return outputCount, u.outputLimitTokens, isLimited && !u.hasNegativeLimit
	case policy.OpenAIChat:
		isLimited = isLimited || u.outputLimitKeys[keyMaxCompletionTokens].isUnambiguous()
	case policy.OpenAICompletions:
		outputCount = saturatingMul(outputCount, max(u.promptCount, 1))
	case policy.OpenAIResponses:
		isLimited = u.outputLimitKeys[keyMaxOutputTokens].isUnambiguous()
	}
	return outputCount, u.outputLimitTokens, isLimited && !u.hasNegativeLimit && !u.hasZeroLimit
}

// usesStoredInput reports whether the server adds stored input that is not in the body.
func (u *requestUsage) usesStoredInput(api policy.API) bool {
	return api == policy.OpenAIResponses && (u.usesStoredConversation || u.usesStoredPrompt)
}
