package httpapi

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

const (
	// decoderCopyCount counts requestDecoder.text, and the strings that are unescaped from it.
	decoderCopyCount = 2
	// maxNestedObjectBytes bounds the JSON of signals or attributes. It exceeds the size of the HTTP
	// header that they come from, and of the largest attributes with every byte escaped.
	maxNestedObjectBytes = 2 * maxHeaderBytes
)

// lenientOptions leave repeated names and invalid UTF-8 to decodeField, which rejects only the affected request.
var lenientOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// requestDecoder decodes the JSON of api.ConsumeRequest token by token. Unlike
// json.Unmarshal, it distinguishes an empty field from an absent one, and an invalid
// field fails only its own request in a batch.
type requestDecoder struct {
	tokens jsontext.Decoder
	source bytes.Buffer
	// text is a copy of the body. Decoded fields are substrings of it.
	text string
	// err is the first syntax error, which invalidates the entire body.
	err error
}

func (d *requestDecoder) reset(body []byte) {
	d.source, d.text, d.err = *bytes.NewBuffer(body), string(body), nil
	d.tokens.Reset(&d.source, lenientOptions...)
}

// decodeSingle appends the one request in body to decisions. An invalid field sets that element's Err.
func (d *requestDecoder) decodeSingle(body []byte, decisions []admission.Decision) ([]admission.Decision, error) {
	d.reset(body)
	decisions = d.appendRequest(decisions)
	return decisions, d.expectEOF()
}

// decodeBatch is decodeSingle for an api.BatchRequest.
func (d *requestDecoder) decodeBatch(body []byte, decisions []admission.Decision) ([]admission.Decision, error) {
	d.reset(body)
	hasRequests := false
	for isObject := d.enterContainer('{'); isObject && d.hasMore('}'); hasRequests = true {
		switch name, _ := unquoteString(d.readValue()); {
		case d.err != nil:
		case name != "requests":
			return decisions, newUnknownFieldError(name)
		case hasRequests:
			return decisions, newRepeatedFieldError(name)
		case !d.enterContainer('[') && d.err == nil:
			return decisions, admission.NewInputError("requests must be an array")
		}
		for d.hasMore(']') {
			if len(decisions) == api.MaxBatchRequests {
				return decisions, admission.NewError(admission.CodeRequestTooLarge,
					"requests has more elements than the limit of %d", api.MaxBatchRequests)
			}
			decisions = d.appendRequest(decisions)
		}
	}
	if err := d.expectEOF(); err != nil || hasRequests {
		return decisions, err
	}
	return decisions, admission.NewInputError("the body must be an object with the field requests")
}

func (d *requestDecoder) appendRequest(decisions []admission.Decision) []admission.Decision {
	decisions = append(decisions, admission.Decision{})
	decision := &decisions[len(decisions)-1]
	if !d.enterContainer('{') {
		decision.Err = admission.NewInputError("a request must be a JSON object")
		return decisions
	}
	var seenFields uint
	for d.hasMore('}') {
		name, _ := unquoteString(d.readValue())
		if rawValue := d.readValue(); d.err == nil && decision.Err == nil {
			decision.Err = decodeField(&decision.Request, &seenFields, name, rawValue)
		}
	}
	return decisions
}

// decodeField sets one field of request from the JSON text rawValue, and its bit in
// seenFields. The value null is the same as an absent field.
func decodeField(request *admission.Request, seenFields *uint, name, rawValue string) *admission.Error {
	var stringField *string
	var bitIndex uint
	switch name {
	case "cost_units":
	case "tenant_id":
		stringField, bitIndex = &request.TenantID, 1
	case "principal_id":
		stringField, bitIndex = &request.PrincipalID, 2
	case "request_id":
		stringField, bitIndex = &request.RequestID, 3
	case "route":
		stringField, bitIndex = &request.Route, 4
	case "model":
		stringField, bitIndex = &request.Model, 5
	case "session_id":
		stringField, bitIndex = &request.SessionID, 6
	case "api_key_id":
		stringField, bitIndex = &request.APIKeyID, 7
	case "authentication_receipt_sha256":
		stringField, bitIndex = &request.AuthenticationReceiptSHA256, 8
	case "body":
		stringField, bitIndex = &request.Body, 9
	case "reserve":
		bitIndex = 10
	case "signals":
		bitIndex = 11
	case "attributes":
		bitIndex = 12
	default:
		return newUnknownFieldError(name)
	}
	if *seenFields&(1<<bitIndex) != 0 {
		return newRepeatedFieldError(name)
	}
	*seenFields |= 1 << bitIndex
	switch {
	case rawValue == "null":
	case name == "reserve":
		if request.Reserve = rawValue == "true"; !request.Reserve && rawValue != "false" {
			return admission.NewInputError("reserve must be true or false")
		}
	case name == "signals":
		var decoded *api.Signals
		err := decodeNestedObject(name, rawValue, &decoded)
		request.Signals = (*signals.Input)(decoded)
		return err
	case name == "attributes":
		return decodeAttributes(request, rawValue)
	case name == "cost_units":
		var err error
		if request.CostUnits, err = strconv.ParseInt(rawValue, 10, 64); err != nil || request.CostUnits <= 0 {
			return admission.ErrInvalidCost
		}
	case name == "body" && rawValue[0] != '"':
		request.Body = rawValue // It stays unparsed, because repeated keys affect its cost.
	case rawValue[0] != '"':
		return admission.NewInputError("%s must be a string", name)
	case rawValue == `""` && name != "body":
		return admission.NewInputError("%s must not be empty", name)
	default:
		var isValid bool
		if *stringField, isValid = unquoteString(rawValue); !isValid {
			return admission.NewInputError("%s must be valid UTF-8", name)
		}
	}
	return nil
}

func decodeAttributes(request *admission.Request, rawValue string) *admission.Error {
	var attributes map[string]string
	if err := decodeNestedObject("attributes", rawValue, &attributes); err != nil {
		return err
	}
	// A map is many times the size of its JSON, so an oversized one is dropped before the batch is validated.
	if err := admission.CheckAttributeCount(len(attributes)); err != nil {
		return err
	}
	request.Attributes = attributes
	return nil
}

func decodeNestedObject(name, rawValue string, destination any) *admission.Error {
	if len(rawValue) > maxNestedObjectBytes {
		return admission.NewInputError("%s is %d bytes of JSON; the maximum is %d",
			name, len(rawValue), maxNestedObjectBytes)
	}
	if err := json.Unmarshal([]byte(rawValue), destination, json.RejectUnknownMembers(true)); err != nil {
		return admission.NewInputError("%s: %v", name, convertJSONError(err))
	}
	return nil
}

func unquoteString(quoted string) (text string, isValidUTF8 bool) {
	if len(quoted) >= 2 && strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], utf8.ValidString(quoted)
	}
	// AppendUnquote would replace invalid bytes, which can triple the size.
	if !utf8.ValidString(quoted) {
		return "", false
	}
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	// Nothing else refers to unquoted, so it needs no second copy.
	return unsafe.String(unsafe.SliceData(unquoted), len(unquoted)), err == nil
}

// enterContainer consumes the delimiter opening. If the next value is of another kind, it
// skips that value and returns false.
func (d *requestDecoder) enterContainer(opening jsontext.Kind) bool {
	if d.err != nil || d.tokens.PeekKind() != opening {
		d.readValue()
		return false
	}
	_, d.err = d.tokens.ReadToken()
	return true
}

// hasMore reports whether the current object or array has another element. If not, it consumes closing.
func (d *requestDecoder) hasMore(closing jsontext.Kind) bool {
	if d.err == nil && d.tokens.PeekKind() == closing {
		_, d.err = d.tokens.ReadToken()
		return false
	}
	return d.err == nil
}

// readValue returns the JSON text of the next value, as a substring of d.text.
func (d *requestDecoder) readValue() string {
	if d.err != nil {
		return ""
	}
	var rawValue jsontext.Value
	rawValue, d.err = d.tokens.ReadValue()
	endOffset := int(d.tokens.InputOffset())
	return d.text[endOffset-len(rawValue) : endOffset]
}

func (d *requestDecoder) expectEOF() error {
	if d.err != nil {
		return convertJSONError(d.err)
	}
	if _, err := d.tokens.ReadToken(); !errors.Is(err, io.EOF) {
		return admission.NewInputError("malformed JSON: unexpected data after the object")
	}
	return nil
}
