package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/internal/admission"
)

const maxAdminBodyBytes = 64 << 10

// readRequestBody returns the request's body, which is valid until releaseMemory. It also
// reserves budget for the copyCount copies of the body that the caller may make.
func (b *bodyBuffer) readRequestBody(c *gin.Context, maxBytes, copyCount int64) ([]byte, *admission.Error) {
	var source io.Reader = c.Request.Body // net/http limits it to the Content-Length, if there is one.
	expectedBytes := c.Request.ContentLength
	if expectedBytes > maxBytes {
		return nil, newBodyTooLargeError(maxBytes)
	}
	if expectedBytes < 0 {
		source, expectedBytes = http.MaxBytesReader(c.Writer, c.Request.Body, maxBytes), maxBytes
	}
	body, err := b.readAll(source, expectedBytes)
	if err == nil && len(body) > smallBodyBytes {
		err = b.reserveBytes(copyCount * int64(len(body)))
	}
	if err == nil {
		return body, nil
	}
	switch _, isTooLarge := errors.AsType[*http.MaxBytesError](err); {
	case isTooLarge:
		return nil, newBodyTooLargeError(maxBytes)
	case errors.Is(err, errNoBodyMemory):
		return nil, admission.ErrOverloaded
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, admission.NewError(admission.CodeRequestTimeout, "the body did not arrive within %v", readTimeout)
	default:
		return nil, admission.NewInputError("reading the body: %v", err)
	}
}

func newBodyTooLargeError(maxBytes int64) *admission.Error {
	return admission.NewError(admission.CodeRequestTooLarge, "the body is over the limit of %d bytes", maxBytes)
}

// readJSONBody unmarshals the request's body into destination, and rejects unknown fields.
func (s *server) readJSONBody(c *gin.Context, maxBytes int64, destination any) error {
	buffer := bodyBuffer{budget: s.bodyBudget}
	defer buffer.releaseMemory()
	body, readErr := buffer.readRequestBody(c, maxBytes, 1)
	if readErr != nil {
		return readErr
	}
	if err := json.Unmarshal(body, destination, json.RejectUnknownMembers(true)); err != nil {
		return convertJSONError(err)
	}
	return nil
}

// convertJSONError replaces the message of the JSON library, which names Go types.
func convertJSONError(err error) *admission.Error {
	if semanticErr, ok := errors.AsType[*json.SemanticError](err); ok {
		field := formatFieldPath(semanticErr.JSONPointer)
		if errors.Is(err, json.ErrUnknownName) {
			return newUnknownFieldError(field)
		}
		return admission.NewInputError("%.64q has the wrong type or is out of range", field)
	}
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		field := formatFieldPath(syntaxErr.JSONPointer)
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return newRepeatedFieldError(field)
		}
		return admission.NewInputError("malformed JSON at byte %d, in %.64q: %v",
			syntaxErr.ByteOffset, field, syntaxErr.Err)
	}
	return admission.NewInputError("malformed JSON: the body must be one JSON object")
}

func formatFieldPath(pointer jsontext.Pointer) string {
	if pointer == "" {
		return "the body"
	}
	return strings.TrimPrefix(string(pointer), "/")
}

func newUnknownFieldError(name string) *admission.Error {
	return admission.NewInputError("unknown field %.64q", name)
}

func newRepeatedFieldError(name string) *admission.Error {
	return admission.NewInputError("repeated field %.64q", name)
}
