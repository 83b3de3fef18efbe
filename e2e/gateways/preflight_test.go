package gateways_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/e2e/gateways/gatewaytest"
)

// sendRawRequest writes request to the gateway unmodified, and returns the response status.
func (s deployment) sendRawRequest(t *testing.T, request string) int {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (s deployment) testPreflightWithBody(t *testing.T) {
	const preflight = "OPTIONS /v1/private HTTP/1.1\r\nHost: 127.0.0.1\r\nOrigin: https://example.com\r\n" +
		"Access-Control-Request-Method: POST\r\nQuorumgate-Body: 0\r\n"
	if actual := s.sendRawRequest(t, preflight+"\r\n"); actual != http.StatusOK {
		t.Errorf("with no body: %d", actual)
	}
	if actual := s.sendRawRequest(t, preflight+"Content-Length: 2\r\n\r\n{}"); actual != http.StatusUnauthorized {
		t.Errorf("with a body: %d", actual)
	}
	actual := s.sendRawRequest(t, preflight+"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n")
	isAborted := s.kind == gatewaytest.Caddy && actual >= http.StatusBadRequest
	if actual != http.StatusUnauthorized && !isAborted {
		t.Errorf("with a chunked body: %d", actual)
	}
}

func (s deployment) testMissingHost(t *testing.T) {
	if actual := s.sendRawRequest(t, "GET /v1/models HTTP/1.0\r\n\r\n"); actual != http.StatusBadRequest {
		t.Errorf("expected status 400, actual %d", actual)
	}
}
