package modelapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// scanner computes a requestUsage from the top-level members of a JSON body.
type scanner struct {
	requestUsage
	decoder *jsontext.Decoder
}

// field is a top-level key that affects the cost.
type field struct {
	key string
	// read consumes the value. isExactKey is true if the body has key exactly, rather than a
	// variant that folds to it.
	read func(s *scanner, isExactKey bool) error
}

var fieldsByFoldedKey = indexFields(field{"model", (*scanner).readModel},
	field{"max_tokens", newOutputLimitReader(keyMaxTokens)},
	field{"max_completion_tokens", newOutputLimitReader(keyMaxCompletionTokens)},
	field{"max_output_tokens", newOutputLimitReader(keyMaxOutputTokens)},
	field{"max_new_tokens", newOutputLimitReader(keyExtension)}, field{"min_tokens", (*scanner).readMinTokens},
	field{"n_predict", newOutputLimitReader(keyExtension)}, field{"n", (*scanner).readChoices},
	field{"best_of", (*scanner).readChoices}, field{"prompt", (*scanner).readPrompt},
	field{"input", (*scanner).readInput}, field{"tools", (*scanner).readTools},
	field{"functions", (*scanner).readTools}, field{"mcp_servers", (*scanner).readTools},
	field{"previous_response_id", (*scanner).readConversation}, field{"conversation", (*scanner).readConversation})

func indexFields(fields ...field) map[string]field {
	index := map[string]field{}
	for _, f := range fields {
		index[foldKey(f.key)] = f
	}
	return index
}

// foldKey maps to one string all keys that some JSON decoder treats as equal: those that differ
// only in case, in '_' and '-', or after a NUL byte.
func foldKey(key string) string {
	key, _, _ = strings.Cut(key, "\x00")
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, key)
}

func readRequestUsage(body Body) (*requestUsage, error) {
	text, err := body.decodeContent()
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	// The decoder reads a bytes.Buffer without copying. Invalid UTF-8 is allowed because real
	// prompts contain unpaired surrogates.
	s := &scanner{
		decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true),
			jsontext.AllowInvalidUTF8(true)),
	}
	s.textBytes = uint64(len(text))
	if err := s.readObject(); err != nil {
		// The decoder's own message would quote the end client's text.
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = fmt.Errorf("it is not valid JSON at byte %d", syntax.ByteOffset)
		}
		return nil, fmt.Errorf("%w: %w", ErrMalformedBody, err)
	}
	return &s.requestUsage, nil
}

func (s *scanner) readObject() error {
	if opening, err := s.decoder.ReadToken(); err != nil || opening.Kind() != '{' {
		return errors.New("it is not a JSON object")
	}
	for s.decoder.PeekKind() != '}' {
		if err := s.readMember(); err != nil {
			return err
		}
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return err
	}
	if _, err := s.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("there is data after the JSON object")
	}
	return nil
}

func (s *scanner) readMember() error {
	quoted, err := s.decoder.ReadValue()
	if err != nil {
		return err
	}
	f, known := fieldsByFoldedKey[foldKey(unquoteString(quoted))]
	if !known {
		return s.skipValue()
	}
	if err := f.read(s, string(quoted[1:len(quoted)-1]) == f.key); err != nil {
		return fmt.Errorf("%s %w", f.key, err)
	}
	return nil
}

// skipValue is faster than the decoder's SkipValue, which reads token by token.
func (s *scanner) skipValue() error {
	_, err := s.decoder.ReadValue()
	return err
}

// unquoteString reads a string that the decoder has accepted. The only error left is
// invalid UTF-8, which is replaced.
func unquoteString(quoted jsontext.Value) string {
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return string(text)
}

// readNumber accepts a number or, as lenient servers do, a string that contains one.
func (s *scanner) readNumber() (number float64, isNull bool, err error) {
	raw, err := s.decoder.ReadValue()
	if err != nil || raw.Kind() == 'n' {
		return 0, true, err
	}
	text := string(raw)
	if raw.Kind() == '"' {
		text = strings.ReplaceAll(strings.TrimSpace(unquoteString(raw)), "_", "")
	}
	const maxNumberBytes = 512 // ParseFloat computes the wrong exponent for much longer numbers.
	number, err = strconv.ParseFloat(text, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || math.IsNaN(number) || len(text) > maxNumberBytes {
		return 0, false, errors.New("must be a number")
	}
	return number, false, nil
}

// roundUp returns the ceiling of number, 0 if it is negative, and math.MaxUint64 if it is at least
// 2^53.
func roundUp(number float64) uint64 {
	if number >= 1<<53 {
		return math.MaxUint64
	}
	return uint64(math.Ceil(max(number, 0)))
}
