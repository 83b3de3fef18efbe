package httpapi

import (
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// tokenKey is the gin.Context key of the request's admission.APIToken.
type tokenKey struct{}

// authorizeRequest returns the token in the Authorization header if it is an admin token or has one of roles.
func (s *server) authorizeRequest(c *gin.Context, roles ...string) (admission.APIToken, error) {
	scheme, secret, _ := strings.Cut(c.Request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	token, err := s.Admission.AuthenticateToken(secret)
	if err == nil && !token.HasRole(roles...) {
		allowedRoles := strings.Join(append(slices.Clone(roles), api.TokenAdmin), " or ")
		err = newHTTPError(classForbidden,
			"this call needs the role %s, and token %q has the role %s", allowedRoles, token.Name, token.Role)
	}
	return token, err
}

// authorizeGateway returns the token in api.HeaderToken if it is a gateway or admin token.
func (s *server) authorizeGateway(c *gin.Context) (admission.APIToken, error) {
	token, err := s.Admission.AuthenticateToken(c.Request.Header.Get(api.HeaderToken))
	if err == nil && !token.HasRole(api.TokenGateway) {
		err = admission.ErrInvalidToken
	}
	return token, err
}

// requireRole returns middleware that authorizes the request and confirms its token with
// a quorum, because a partitioned or removed node does not receive revocations.
func (s *server) requireRole(roles ...string) gin.HandlerFunc {
	authorizeLocally := s.requireRoleLocally(roles...)
	return adaptHandler(func(c *gin.Context) error {
		if authorizeLocally(c); c.IsAborted() {
			return nil
		}
		view, err := s.fetchLatestView(c)
		if token := getToken(c); err == nil && !token.IsValidIn(view) {
			return admission.ErrInvalidToken
		}
		return err
	})
}

// requireRoleLocally is requireRole without the quorum. It is for routes that diagnose an
// outage and name no caller, and for those whose commands validate the token in the log.
func (s *server) requireRoleLocally(roles ...string) gin.HandlerFunc {
	return adaptHandler(func(c *gin.Context) error {
		token, err := s.authorizeRequest(c, roles...)
		if err == nil {
			c.Set(tokenKey{}, token)
		}
		return err
	})
}

// getToken returns the token that requireRole or requireRoleLocally authorized.
func getToken(c *gin.Context) admission.APIToken { return c.MustGet(tokenKey{}).(admission.APIToken) }
