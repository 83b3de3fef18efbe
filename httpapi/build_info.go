package httpapi

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission/identity"
	"github.com/quorumgate/quorumgate/internal/modelapi"
)

func (s *server) describeBuild(*gin.Context) (*api.Build, error) {
	digest, err := hashExecutable()
	if err != nil {
		return nil, fmt.Errorf("reading the node's executable: %w", err)
	}
	codeVersions := map[string]int{"state_format": fsm.MaxLevel, "identity": identity.Version, "cost": modelapi.Version}
	build := &api.Build{
		Node:              s.Settings.Name,
		GoVersion:         runtime.Version(),
		ExecutableSHA256:  digest,
		Code:              codeVersions,
		ElectionTimeoutMs: s.Settings.ElectionTimeout.Milliseconds(),
		DeadlineMs:        s.Settings.Deadline.Milliseconds(),
		SnapshotBytes:     s.Settings.SnapshotBytes,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = info.Main.Version
	}
	return build, nil
}

// hashExecutable returns the hex SHA-256 of the running executable.
var hashExecutable = sync.OnceValues(func() (string, error) {
	// On Linux this path opens the running executable even after an upgrade has replaced its file.
	path := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		var err error
		if path, err = os.Executable(); err != nil {
			return "", err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
})
