package httpapi

import (
	"embed"
	"net/http"
	"path"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
)

//go:embed ui
var consoleFiles embed.FS

// consoleContentTypes is explicit, because the host's MIME table may lack the type of JavaScript modules.
var consoleContentTypes = map[string][]string{
	".html": {"text/html; charset=utf-8"},
	".css":  {"text/css; charset=utf-8"},
	".js":   {"text/javascript; charset=utf-8"},
	".svg":  {"image/svg+xml"},
}

// consoleCSP restricts the page's requests to this node. It requires Trusted Types and
// allows none, so the browser rejects every conversion of a string to markup.
const consoleCSP = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// registerConsoleRoutes serves the console's files. They contain no data, so they need no token.
func registerConsoleRoutes(router gin.IRoutes) {
	router.GET(path.Clean(api.PathConsole), func(c *gin.Context) {
		// The location is relative, so that it works behind a proxy that adds a path prefix.
		c.Header("Location", path.Base(api.PathConsole)+"/")
		c.Status(http.StatusFound)
	})
	router.GET(api.PathConsole, func(c *gin.Context) { serveConsoleFile(c, "index.html") })
	router.GET(api.PathConsole+":file", func(c *gin.Context) { serveConsoleFile(c, c.Param("file")) })
}

func serveConsoleFile(c *gin.Context, name string) {
	content, err := consoleFiles.ReadFile("ui/" + name)
	if err != nil {
		writeProblem(c, newHTTPError(classNotFound, "the console has no such file"))
		return
	}
	c.Header("Content-Security-Policy", consoleCSP)
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Referrer-Policy", "no-referrer")
	// After an upgrade, old and new modules must not be combined.
	c.Header("Cache-Control", "no-cache")
	writeResponse(c, http.StatusOK, consoleContentTypes[path.Ext(name)], content)
}
