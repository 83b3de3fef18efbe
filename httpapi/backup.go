package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/internal/admission"
)

// maxBackupWriters is 1 because each backup keeps a snapshot of the state in memory.
const maxBackupWriters = 1

func (s *server) serveBackup(c *gin.Context) error {
	if !s.backupWriters.TryAcquire(1) {
		return admission.NewError(admission.CodeOverloaded, "this node is sending another backup")
	}
	defer s.backupWriters.Release(1)
	writeBackup, err := s.Cluster.PrepareBackup(c.Request.Context(), s.Settings.ClusterID)
	if err != nil {
		return admission.ConvertClusterError(err)
	}
	c.Header("Content-Type", "application/octet-stream")
	if err := writeBackup(streamingWriter{c.Writer}); err != nil {
		s.Logger.Warn("sending a backup failed", "error", err)
		panic(http.ErrAbortHandler)
	}
	return nil
}

// streamingWriter applies writeTimeout to each write instead of the entire response.
type streamingWriter struct{ http.ResponseWriter }

func (w streamingWriter) Write(data []byte) (int, error) {
	if err := extendWriteDeadline(w.ResponseWriter, 0); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}
