package faults

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
)

// A dial request to a proxy is a one-byte length followed by the address. The
// response is one of these bytes.
const (
	dialAccepted = '+'
	dialRefused  = '-'
)

// Dial connects to a peer, through the proxy if there is one.
func (i *Injector) Dial(ctx context.Context, address string) (net.Conn, error) {
	if proxy := i.Settings().Proxy; proxy != "" {
		return DialViaProxy(ctx, proxy, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// DialViaProxy connects to address through proxy, and returns the same errors as a direct dial.
func DialViaProxy(ctx context.Context, proxy, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy)
	if err != nil {
		return nil, err
	}
	stopAutoClose := context.AfterFunc(ctx, func() { conn.Close() })
	var response [1]byte
	if _, err = conn.Write(append([]byte{byte(len(address))}, address...)); err == nil {
		_, err = io.ReadFull(conn, response[:])
	}
	if !stopAutoClose() {
		err = ctx.Err()
	} else if response[0] == dialRefused {
		err = syscall.ECONNREFUSED
	}
	if err != nil {
		conn.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	return conn, nil
}

// ReadDialRequest is the proxy's side of DialViaProxy. It returns the requested address.
func ReadDialRequest(conn net.Conn) (string, error) {
	var length [1]byte
	if _, err := io.ReadFull(conn, length[:]); err != nil {
		return "", err
	}
	address := make([]byte, length[0])
	_, err := io.ReadFull(conn, address)
	return string(address), err
}

// WriteDialResponse sends the result of the proxy's dial. Only ECONNREFUSED is sent as
// dialRefused, because a node treats that error as proof that its peer is down.
func WriteDialResponse(conn net.Conn, dialErr error) error {
	response := byte(dialAccepted)
	if errors.Is(dialErr, syscall.ECONNREFUSED) {
		response = dialRefused
	} else if dialErr != nil {
		return dialErr
	}
	_, err := conn.Write([]byte{response})
	return err
}
