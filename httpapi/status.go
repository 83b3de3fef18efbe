package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

func (s *server) registerStatusRoutes(router gin.IRoutes) {
	probeMethods := []string{http.MethodGet, http.MethodHead}
	router.Match(probeMethods, api.PathHealth, serveLiveness)
	router.Match(probeMethods, api.PathReady, adaptHandler(s.serveReadiness))
	router.GET(api.PathStatus, s.requireRoleLocally(api.TokenRoles...), adaptJSONHandler(s.getStatus))
}

func serveLiveness(c *gin.Context) { c.String(http.StatusOK, "ok\n") }

func (s *server) serveReadiness(c *gin.Context) error {
	if reason := s.Cluster.NotReadyReason(); reason != "" {
		return admission.NewError(admission.CodeNotReady, "%s", reason)
	}
	c.String(http.StatusOK, "ready\n")
	return nil
}

func (s *server) getStatus(c *gin.Context) (api.Status, error) {
	options := cluster.StatusOptions{Local: c.Query("local") == "true", Digest: c.Query("digest") == "true"}
	if options.Digest {
		// The digest reads every table, so it requires an admin token.
		if _, err := s.authorizeRequest(c); err != nil {
			return api.Status{}, err
		}
	}
	return convertClusterStatus(s.Cluster.FetchStatus(c.Request.Context(), options)), nil
}
