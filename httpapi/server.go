package httpapi

import (
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/metrics"
	"github.com/quorumgate/quorumgate/internal/rejections"
)

const (
	// readTimeout bounds the time to read a request, including its body.
	readTimeout = 5 * time.Second
	// writeTimeout bounds the time to write a response. Streaming handlers extend it.
	writeTimeout = 90 * time.Second
	// idleTimeout exceeds the gateways' idle timeouts, so that they close a connection first.
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 128 << 10

	warningInterval = 10 * time.Second
)

var errHandlerPanic = admission.NewUnavailableError(admission.CodeNotReady, true, "internal error on this node")

// Options holds the components that the API serves.
type Options struct {
	Cluster    *cluster.Node
	Admission  *admission.Controller
	Ledger     *ledger.Ledger
	Metrics    *metrics.Metrics
	Rejections *rejections.Log
	Settings   *config.Node
	Logger     *slog.Logger
}

type server struct {
	Options
	// bodyBudget counts the bytes of large request bodies that are in memory.
	bodyBudget *semaphore.Weighted
	// evidenceReaders and backupWriters bound the concurrency of those endpoints.
	evidenceReaders, backupWriters *semaphore.Weighted
	// gatewayWarnings and outageWarnings rate-limit the logging of causes that are hidden from end clients.
	gatewayWarnings, outageWarnings rate.Sometimes
}

// NewServer returns the API's server, which is not yet listening.
func NewServer(options Options) *http.Server {
	s := &server{
		Options:         options,
		bodyBudget:      semaphore.NewWeighted(maxBodyMemoryBytes),
		evidenceReaders: semaphore.NewWeighted(maxEvidenceReaders),
		backupWriters:   semaphore.NewWeighted(maxBackupWriters),
		gatewayWarnings: rate.Sometimes{Interval: warningInterval},
		outageWarnings:  rate.Sometimes{Interval: warningInterval},
	}
	return &http.Server{
		Handler:        s.newRouter(),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(options.Logger.Handler(), slog.LevelDebug),
	}
}

func (s *server) newRouter() *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash, router.HandleMethodNotAllowed, router.ForwardedByClientIP = false, true, false
	router.Use(s.dispatchRequest)
	router.NoRoute(func(c *gin.Context) {
		writeProblem(c, newHTTPError(classNotFound,
			"there is no such path; the API is described at %s, and the console is at /ui/", api.PathOpenAPI))
	})
	router.NoMethod(func(c *gin.Context) {
		writeProblem(c, newHTTPError(classMethodNotAllowed, "this path accepts %s", c.Writer.Header().Get("Allow")))
	})

	// The decision handlers authorize the token themselves, which saves an allocation.
	router.POST(api.PathConsume, adaptHandler(s.serveConsume))
	router.POST(api.PathConsumeBatch, adaptHandler(s.serveConsumeBatch))
	router.GET(api.PathNewRequestID, s.serveNewRequestID)
	// The commands of these two handlers validate the token again in the log.
	router.POST(api.PathSettle, s.requireRoleLocally(api.TokenGateway), adaptJSONHandler(s.settleReservation))
	router.GET(api.PathUsage, s.requireRoleLocally(api.TokenGateway, api.TokenViewer), adaptJSONHandler(s.getUsage))
	router.GET(api.PathOpenAPI, s.requireRoleLocally(api.TokenRoles...), serveOpenAPI)

	viewer := router.Group("", s.requireRole(api.TokenViewer))
	admin := router.Group("", s.requireRole())
	viewer.GET(api.PathRejections, adaptJSONHandler(s.listRejections))
	viewer.GET(api.PathPolicy, adaptJSONHandler(s.getPolicy))
	admin.PUT(api.PathPolicy, adaptJSONHandler(s.applyPolicy))
	admin.GET(api.PathBackup, adaptHandler(s.serveBackup))
	s.registerStatusRoutes(router)
	s.registerMemberRoutes(admin)
	s.registerAccessRoutes(admin)
	s.registerEntitlementRoutes(viewer, admin)
	s.registerKeyRoutes(admin)
	s.registerRuleRoutes(router, viewer, admin)
	s.registerEvidenceRoutes(admin)
	s.registerMonitoringRoutes(router, viewer, admin)
	registerConsoleRoutes(router)
	return router
}

// dispatchRequest is the middleware of every request. It serves api.PathGate, sets the
// common response headers, converts a panic to an ERROR, and records error responses.
func (s *server) dispatchRequest(c *gin.Context) {
	endpoint := c.FullPath()
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			panic(cause)
		default:
			s.Logger.Error("a handler panicked", "path", c.FullPath(), "cause", cause, "stack", string(debug.Stack()))
			writeProblem(c, errHandlerPanic)
		}
		if c.Writer.Status() >= http.StatusBadRequest {
			s.recordFailure(c, endpoint)
		}
	}()
	// The gate is not a gin route, because it accepts every method and its responses must not name a node.
	if appendedURI, isGate := cutGatePath(c.Request.RequestURI); isGate {
		endpoint = api.PathGate
		c.Abort()
		s.serveGate(c, appendedURI)
		return
	}
	// serveConsume echoes the request's id, and generates one only if that is invalid.
	if endpoint != api.PathConsume {
		ensureRequestID(c.Writer.Header())
	}
	if leaderURL := s.Cluster.LeaderURL(); leaderURL != "" {
		c.Writer.Header()[api.HeaderLeader] = []string{leaderURL}
	}
	c.Next()
}
