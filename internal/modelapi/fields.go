package modelapi

import (
	"errors"
	"math"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// maxTokenIDDigits is the maximum length of a token ID. Further digits count as text, because a
// server might tokenize a longer number.
const maxTokenIDDigits = 7

// readModel rejects a body with two different models, because a server could use either.
func (s *scanner) readModel(isExactKey bool) error {
	raw, err := s.decoder.ReadValue()
	if err != nil {
		return err
	}
	if raw.Kind() == 'n' || string(raw) == `""` {
		s.modelKey.hasNull = true
		return nil
	}
	if raw.Kind() != '"' {
		return errors.New("must be a string")
	}
	model := unquoteString(raw)
	if s.model != "" && s.model != model {
		return errors.New("is given twice, with different values")
	}
	s.model = model
	s.modelKey.hasExactKey = s.modelKey.hasExactKey || isExactKey
	return policy.CheckIdentifier(model)
}

func newOutputLimitReader(kind outputLimitKey) func(*scanner, bool) error {
	return func(s *scanner, isExactKey bool) error {
		tokens, isNull, err := s.readNumber()
		if isNull {
			s.outputLimitKeys[kind].hasNull = true
			return err
		}
		s.outputLimitKeys[kind].hasExactKey = s.outputLimitKeys[kind].hasExactKey || isExactKey
		s.outputLimitTokens = max(s.outputLimitTokens, roundUp(tokens))
		s.hasNegativeLimit = s.hasNegativeLimit || tokens < 0
		s.hasZeroLimit = s.hasZeroLimit || math.Trunc(tokens) == 0
		return err
	}
}

func (s *scanner) readMinTokens(bool) error {
	tokens, _, err := s.readNumber()
	s.outputLimitTokens = max(s.outputLimitTokens, roundUp(tokens))
	return err
}

// readChoices rejects a negative count, which a server could convert to a large unsigned one.
func (s *scanner) readChoices(bool) error {
	choices, _, err := s.readNumber()
	if choices < 0 {
		return errors.New("must not be negative")
	}
	s.choiceCount = max(s.choiceCount, roundUp(choices))
	return err
}

func (s *scanner) readPrompt(bool) error {
	s.usesStoredPrompt = s.usesStoredPrompt || s.decoder.PeekKind() != 'n'
	prompts, err := s.readInputs(true)
	s.promptCount = saturatingAdd(s.promptCount, prompts)
	return err
}

func (s *scanner) readInput(bool) error {
	_, err := s.readInputs(true)
	return err
}

// readInputs returns the number of inputs in a string, a list of token IDs, or a list of either.
// Each token ID counts as one token, regardless of its length in bytes.
func (s *scanner) readInputs(outermost bool) (inputCount uint64, err error) {
	var idCount uint64
	err = s.forEachItem(func() error {
		kind := s.decoder.PeekKind()
		if kind == '[' && outermost {
			inputCount++
			_, err := s.readInputs(false)
			return err
		}
		raw, err := s.decoder.ReadValue()
		if kind == '0' && err == nil {
			idCount++
			s.textBytes -= uint64(min(len(raw), maxTokenIDDigits) + len(","))
		} else {
			inputCount++
		}
		return err
	})
	s.tokenIDCount += idCount
	// Some servers treat each token ID in a mixed list as a separate input.
	if inputCount > 0 {
		inputCount += idCount
	}
	return max(inputCount, 1), err
}

func (s *scanner) readTools(bool) error {
	return s.forEachItem(func() error {
		s.toolCount++
		return s.skipValue()
	})
}

func (s *scanner) readConversation(bool) error {
	s.usesStoredConversation = s.usesStoredConversation || s.decoder.PeekKind() != 'n'
	return s.skipValue()
}

// forEachItem calls read to consume each item of a list. Any other value except null is treated as
// a list of one item.
func (s *scanner) forEachItem(read func() error) error {
	if kind := s.decoder.PeekKind(); kind == 'n' {
		return s.skipValue()
	} else if kind != '[' {
		return read()
	}
	_, err := s.decoder.ReadToken()
	for err == nil && s.decoder.PeekKind() != ']' {
		err = read()
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	return err
}
