package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
)

const (
	caValidityYears = 10
	// nodeValidityYears plus clockSkewAllowance must stay under 825 days, the maximum that Apple platforms accept.
	nodeValidityYears = 2
	// clockSkewAllowance is subtracted from NotBefore, so that a host with a slow clock accepts a new certificate.
	clockSkewAllowance = 7 * 24 * time.Hour

	// ExpiryWarningPeriod is how long before its certificate expires a node starts to log warnings.
	ExpiryWarningPeriod = 90 * 24 * time.Hour
)

// KeyPair is a certificate and its private key.
type KeyPair struct {
	Certificate *x509.Certificate
	KeyPEM      []byte
	key         crypto.PrivateKey
}

// NewCA generates a self-signed certificate authority for the cluster clusterID.
func NewCA(clusterID string, now time.Time) (*KeyPair, error) {
	return generateKeyPair(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "quorumgate CA", Organization: []string{clusterID}},
		NotBefore:             now.Add(-clockSkewAllowance),
		NotAfter:              now.AddDate(caValidityYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
}

// ReadCA returns all certificates in certPath as trusted, and the one that matches the private key in keyPath as
// signer. certPath contains two certificates during a CA rotation.
func ReadCA(certPath, keyPath string) (signer *KeyPair, trusted []*x509.Certificate, err error) {
	if trusted, err = ReadCertificates(certPath); err != nil {
		return nil, nil, err
	}
	keyPEM, err := textfile.Read(keyPath)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the CA private key: %w", err)
	}
	for _, certificate := range trusted {
		if pair, err := tls.X509KeyPair(EncodeCertificates(certificate), keyPEM); err == nil {
			return &KeyPair{Certificate: certificate, KeyPEM: keyPEM, key: pair.PrivateKey}, trusted, nil
		}
	}
	return nil, nil, fmt.Errorf("%s is not the key of any certificate in %s", keyPath, certPath)
}

// IssueNodeCertificate generates the key pair that a node presents to its peers and to API clients. In addition to
// apiHosts, the certificate always covers the loopback addresses, for health checks from the node's host.
func IssueNodeCertificate(ca *KeyPair, nodeName string, apiHosts []string, now time.Time) (*KeyPair, error) {
	caExpiry := ca.Certificate.NotAfter
	if caExpiry.Sub(now) <= ExpiryWarningPeriod {
		return nil, fmt.Errorf(`the CA is valid only until %s; replace it with "quorumgate rotate ca"`,
			caExpiry.Format(time.DateOnly))
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: nodeName, Organization: ca.Certificate.Subject.Organization},
		NotBefore:             now.Add(-clockSkewAllowance),
		NotAfter:              now.AddDate(nodeValidityYears, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if caExpiry.Before(template.NotAfter) {
		template.NotAfter = caExpiry
	}
	hosts := append([]string{"localhost", "127.0.0.1", "::1"}, apiHosts...)
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return generateKeyPair(template, ca)
}

// generateKeyPair generates a key and a certificate from template, which is self-signed if issuer is nil.
// The curve is P-256 because browsers and older gateways reject Ed25519 certificates.
func generateKeyPair(template *x509.Certificate, issuer *KeyPair) (*KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &KeyPair{Certificate: template, key: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return &KeyPair{Certificate: certificate, KeyPEM: keyPEM, key: key}, nil
}
