package httpapi

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
)

var (
	contentTypeJSON    = []string{"application/json"}
	contentTypeProblem = []string{api.ContentTypeProblem}
)

// adaptHandler returns a gin handler that writes the error of handler as a problem.
func adaptHandler(handler func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		if err := handler(c); err != nil {
			writeProblem(c, err)
		}
	}
}

// adaptJSONHandler is adaptHandler for a handler whose result is the JSON body of a 200 response.
func adaptJSONHandler[T any](handler func(*gin.Context) (T, error)) gin.HandlerFunc {
	return adaptHandler(func(c *gin.Context) error {
		response, err := handler(c)
		if err == nil {
			writeResponse(c, http.StatusOK, contentTypeJSON, append(mustMarshalJSON(response), '\n'))
		}
		return err
	})
}

// writeProblem responds with the problem for err, and aborts the handler chain.
func writeProblem(c *gin.Context, err error) {
	c.Abort()
	ensureRequestID(c.Writer.Header())
	problem := ensureFailure(c).setError(err)
	switch problem.Status {
	case http.StatusServiceUnavailable:
		c.Header("Retry-After", "1")
	case http.StatusUnauthorized:
		c.Header("WWW-Authenticate", `Bearer realm="quorumgate"`)
	}
	writeResponse(c, problem.Status, contentTypeProblem, append(mustMarshalJSON(problem), '\n'))
}

func mustMarshalJSON[T any](value T) []byte {
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // value is a type of package api, and all of those marshal.
	}
	return encoded
}

func writeResponse(c *gin.Context, status int, contentType []string, body []byte) {
	// net/http sets Content-Length itself for a body that fits its buffer.
	const responseBufferBytes = 2048
	header := c.Writer.Header()
	header["Content-Type"] = contentType
	if len(body) >= responseBufferBytes {
		header["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(body) // A client that has disconnected can retry.
}

// extendWriteDeadline allows writeTimeout for writes, starting after delay.
func extendWriteDeadline(w http.ResponseWriter, delay time.Duration) error {
	return http.NewResponseController(w).SetWriteDeadline(time.Now().Add(delay).Add(writeTimeout))
}
