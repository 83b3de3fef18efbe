package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// ErrWrongCertificate is wrapped by Dial when the server's certificate is not
// that of the named node of this cluster.
var ErrWrongCertificate = errors.New("wrong certificate")

// newTLSConfig accepts the named node or, when name is empty, any node of the
// cluster. Addresses change, so a certificate is matched by name and not by host.
func (n *Network) newTLSConfig(name string, usage x509.ExtKeyUsage) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{n.keys.Load().Certificate},
		// VerifyConnection replaces the built-in verification, on both ends.
		InsecureSkipVerify: true,
		ClientAuth:         tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := n.verifyCertificate(state.PeerCertificates[0], name, usage); err != nil {
				return fmt.Errorf("%w: %w", ErrWrongCertificate, err)
			}
			return nil
		},
		SessionTicketsDisabled: true,
		// Peers process only complete messages, so small TLS records would only add writes.
		DynamicRecordSizingDisabled: true,
	}
}

func (n *Network) verifyCertificate(leaf *x509.Certificate, name string, usage x509.ExtKeyUsage) error {
	subject := leaf.Subject
	if !slices.Contains(subject.Organization, n.config.ClusterID) {
		return fmt.Errorf("node %.64q belongs to another cluster (%.64q, not %q)",
			subject.CommonName, strings.Join(subject.Organization, ","), n.config.ClusterID)
	}
	options := x509.VerifyOptions{Roots: n.keys.Load().CA, KeyUsages: []x509.ExtKeyUsage{usage}}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf(
			"the certificate of node %.64q is not valid under this cluster's CA: %w",
			subject.CommonName,
			err,
		)
	}
	if name != "" && subject.CommonName != name {
		return fmt.Errorf("node %q responded instead of %q", subject.CommonName, name)
	}
	return nil
}

// logCertificateError logs a handshake in which either side rejected a certificate.
// Other failures, such as those from port probes, are not logged.
func (n *Network) logCertificateError(address string, err error) {
	host, _, _ := net.SplitHostPort(address)
	if errors.Is(err, ErrWrongCertificate) {
		n.log.logWarning("rejected a peer", host, "address", address, "error", err)
	} else if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		n.log.logWarning("a peer rejected this node's certificate; it may belong to another cluster "+
			"or have dialed another node", host, "address", address, "error", err)
	}
}
