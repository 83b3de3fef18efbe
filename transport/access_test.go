package transport_test

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/transport"
)

func TestAccessFilterRejectsNewAndOpenConnections(t *testing.T) {
	t.Parallel()
	configs := newClusterConfigs(t, 2)
	n1, n2 := openNode(t, configs[0]), openNode(t, configs[1])
	n2.serveEcho("private")
	n2.serveEcho("public")
	var isRemoved atomic.Bool
	n2.SetAccessFilter(func(peer, stream string) bool {
		return peer != "n1" || stream == "public" || !isRemoved.Load()
	})
	privateConn, _ := n1.dialEcho(t, "n2", "private")
	publicConn, _ := n1.dialEcho(t, "n2", "public")

	isRemoved.Store(true)
	n2.CloseDenied()
	_ = privateConn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := privateConn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading a denied connection: %v", err)
	}
	_, _ = publicConn.Write([]byte{1})
	if _, err := publicConn.Read(make([]byte, 1)); err != nil {
		t.Errorf("reading an allowed connection: %v", err)
	}
	if _, err := n1.Dial(t.Context(), "n2", "private"); !errors.Is(err, transport.ErrAccessDenied) {
		t.Errorf("dialing a denied stream: %v", err)
	}
}
