package httpapi

import (
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/api/sdkerror"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// ensureRequestID returns the response's request id, and first generates one if it has none.
func ensureRequestID(header http.Header) string {
	if values := header[sdkerror.HeaderOpenAIRequestID]; len(values) > 0 {
		return values[0]
	}
	requestID := rand.Text()
	sdkerror.SetRequestID(header, requestID)
	return requestID
}

// echoRequestID sets the response's request id to the one in the evidence, if that is valid.
func echoRequestID(header http.Header, requestID string) {
	if policy.CheckIdentifier(requestID) == nil {
		sdkerror.SetRequestID(header, strings.Clone(requestID)) // requestID may be a substring of a large body.
	}
}

// serveNewRequestID returns a new request id to a gateway that cannot generate one, so
// that its retries of /v1/gate are charged once. It stores nothing and needs no
// quorum. The gateway relays an error to the end client, so errors have the format of /v1/gate.
func (s *server) serveNewRequestID(c *gin.Context) {
	c.Writer.Header().Del(api.HeaderLeader)
	if _, err := s.authorizeGateway(c); err != nil {
		s.writeGateError(c, "", err)
		return
	}
	c.Header(api.HeaderRequestID, ensureRequestID(c.Writer.Header()))
	c.Header("Cache-Control", "no-store")
	c.Status(http.StatusOK)
}
