package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"
)

// Errors that Dial wraps.
var (
	ErrNoSuchStream = errors.New("the node does not listen on this stream")
	ErrUnknownNode  = errors.New("no address is known for the node")
)

// handshakeTimeout bounds the total time of the TCP connect, the TLS handshake and the stream request.
const handshakeTimeout = 5 * time.Second

// The server's responses to a stream request.
const (
	responseAccepted      byte = 1
	responseUnknownStream byte = 2
	responseDenied        byte = 3
)

// Dial opens a stream, a *Conn, to the named node. It tries the node's last
// known address and then, if that differs, its seed address, once each. The
// context does not affect the returned connection.
func (n *Network) Dial(ctx context.Context, node, stream string) (net.Conn, error) {
	if len(stream) > math.MaxUint8 {
		return nil, fmt.Errorf("stream name is %d bytes long (maximum %d)", len(stream), math.MaxUint8)
	}
	dialErr := fmt.Errorf("dial %s: %w", node, ErrUnknownNode)
	for i, address := range n.directory.listDialAddresses(node) {
		conn, err := n.dialAddress(ctx, address, node, stream)
		if err == nil {
			return conn, nil
		}
		n.logCertificateError(address, err)
		reachedNode := errors.Is(err, ErrNoSuchStream) || errors.Is(err, ErrAccessDenied)
		if i == 0 || reachedNode {
			dialErr = fmt.Errorf("dial %s at %s: %w", node, address, err)
		}
		if reachedNode || ctx.Err() != nil {
			break
		}
	}
	return nil, dialErr
}

func (n *Network) dialAddress(ctx context.Context, address, node, stream string) (*Conn, error) {
	if n.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	socket, err := n.config.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	conn := n.trackConn(tls.Client(socket, n.newTLSConfig(node, x509.ExtKeyUsageServerAuth)))
	stopAutoClose := context.AfterFunc(ctx, func() { socket.Close() })
	err = requestStream(conn, stream)
	if !stopAutoClose() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func requestStream(conn *Conn, stream string) error {
	if _, err := conn.Write(append([]byte{byte(len(stream))}, stream...)); err != nil {
		return err
	}
	var response [1]byte
	if _, err := io.ReadFull(conn, response[:]); err != nil {
		return err
	}
	if response[0] == responseDenied {
		return ErrAccessDenied
	}
	if response[0] != responseAccepted {
		return fmt.Errorf("%w: %q", ErrNoSuchStream, stream)
	}
	return nil
}
