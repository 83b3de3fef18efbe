package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
)

// EncodeCertificates returns certificates as concatenated PEM blocks.
func EncodeCertificates(certificates ...*x509.Certificate) (text []byte) {
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

// ReadCertificates reads a PEM file that contains one or more certificates and no other blocks.
func ReadCertificates(path string) ([]*x509.Certificate, error) {
	return readKeyFile("a certificate", path, parseCertificates)
}

func parseCertificates(text []byte) (certificates []*x509.Certificate, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is not a certificate: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	// A partially copied file must not be accepted as a shorter list of trusted CAs.
	if len(certificates) == 0 || len(certificates) != bytes.Count(text, []byte("-----BEGIN")) {
		return nil, errors.New("the file contains no PEM certificate, or a truncated one")
	}
	return certificates, nil
}

// NewCertPool returns a pool that contains certificates.
func NewCertPool(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func readTLSCertificate(certPath, keyPath string) (tls.Certificate, error) {
	certPEM, err := textfile.Read(certPath)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("reading a certificate: %w", err)
	}
	keyPEM, err := textfile.Read(keyPath)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("reading a certificate's key: %w", err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return pair, fmt.Errorf("wrong certificate or key: %s and %s are not a pair: %w", certPath, keyPath, err)
	}
	return pair, nil
}
