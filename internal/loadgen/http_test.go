package loadgen

import (
	"bufio"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"
)

const (
	plainResponse   = "HTTP/1.1 200 OK\r\ncontent-length: 18\r\n\r\n" + `{"outcome":"PASS"}`
	chunkedResponse = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" +
		"2\r\n" + `{"` + "\r\n10\r\n" + `outcome":"PASS"}` + "\r\n0\r\n\r\n"
)

// discardingConn accepts every request.
type discardingConn struct{ net.Conn }

func (discardingConn) Write(request []byte) (int, error) { return len(request), nil }
func (discardingConn) SetDeadline(time.Time) error       { return nil }
func (discardingConn) Close() error                      { return nil }

func newScriptedConnection(t *testing.T, responses string) *connection {
	return &connection{
		target: &HTTPTarget{Template: newTemplate(t, 100)}, servers: []*url.URL{{Host: "host"}},
		conn: discardingConn{}, reader: bufio.NewReader(strings.NewReader(responses)),
	}
}

func TestInvalidResponseIsAnError(t *testing.T) {
	invalid := []string{"SSH-2.0\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n"}
	for _, complete := range []string{plainResponse, chunkedResponse} {
		for end := range strings.LastIndex(complete, "}") {
			invalid = append(invalid, complete[:end])
		}
	}
	for _, text := range invalid {
		var result CallResult
		if newScriptedConnection(t, text).Call(&result); result.Err == nil || result.VerdictCount() > 0 {
			t.Errorf("%q was read as %+v", text, result)
		}
	}
}

func TestCallDoesNotAllocate(t *testing.T) {
	c := newScriptedConnection(t, strings.Repeat(plainResponse+chunkedResponse, 101))
	var result CallResult
	allocationCount := testing.AllocsPerRun(200, func() {
		result = CallResult{}
		if c.Call(&result); result.Pass != 1 {
			t.Fatalf("expected one PASS, actual %+v", result)
		}
	})
	if allocationCount != 0 {
		t.Errorf("expected no allocations, actual %v", allocationCount)
	}
}
