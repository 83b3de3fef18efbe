package httpapi

import (
	"net/http/pprof"
	runtimepprof "runtime/pprof"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/metrics"
)

const (
	defaultActivitySeconds = 60
	maxProfileSeconds      = 60
)

func (s *server) registerMonitoringRoutes(router, viewer, admin gin.IRoutes) {
	router.GET(api.PathMetrics, s.requireRoleLocally(api.TokenViewer), gin.WrapH(s.Metrics))
	// Signing in to the console must work without a quorum, so that it can show an outage.
	router.GET(api.PathWhoami, s.requireRoleLocally(api.TokenViewer), adaptJSONHandler(getTokenInfo))
	viewer.GET(api.PathActivity, adaptJSONHandler(s.getActivity))
	admin.GET(api.PathProfiles+":profile", adaptHandler(serveProfile))
}

func (s *server) getActivity(c *gin.Context) (*api.Activity, error) {
	seconds, err := parseSecondsParameter(c, defaultActivitySeconds, api.MaxActivitySeconds)
	if err != nil {
		return nil, err
	}
	activity := metrics.FetchClusterActivity(c.Request.Context(), s.Cluster, seconds)
	response := &api.Activity{Estimated: activity.IsEstimated, Missing: activity.MissingNodes}
	for _, sample := range activity.Samples {
		response.Seconds = append(response.Seconds, api.ActivitySample(sample))
	}
	for _, denials := range activity.MostDenied {
		response.MostDenied = append(response.MostDenied, api.DenialCount(denials))
	}
	return response, nil
}

func getTokenInfo(c *gin.Context) (api.TokenInfo, error) {
	token := getToken(c)
	return api.TokenInfo{Name: token.Name, Role: token.Role}, nil
}

func serveProfile(c *gin.Context) error {
	if _, err := parseSecondsParameter(c, 1, maxProfileSeconds); err != nil {
		return err
	}
	switch name := c.Param("profile"); {
	case name == "profile":
		pprof.Profile(c.Writer, c.Request)
	case name == "trace":
		pprof.Trace(c.Writer, c.Request)
	case runtimepprof.Lookup(name) != nil:
		pprof.Handler(name).ServeHTTP(c.Writer, c.Request)
	default:
		names := []string{"profile", "trace"}
		for _, profile := range runtimepprof.Profiles() {
			names = append(names, profile.Name())
		}
		return newHTTPError(classNotFound, "unknown profile %.64q; the profiles are %s",
			name, strings.Join(names, ", "))
	}
	return nil
}

func parseSecondsParameter(c *gin.Context, defaultSeconds, maxSeconds int) (int, error) {
	return parseBoundedInt("seconds", c.DefaultQuery("seconds", strconv.Itoa(defaultSeconds)), maxSeconds)
}
