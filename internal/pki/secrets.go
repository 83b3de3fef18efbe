package pki

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"
)

// NodeIdentity is the subject that a node's certificate must have, and the paths of the node's key files.
type NodeIdentity struct {
	Name, ClusterID                                string
	CAFile, CertFile, KeyFile                      string
	GossipKeyFile, PolicyPubkeyFile, LedgerKeyFile string
}

// Secrets is a node's key material.
type Secrets struct {
	Certificate tls.Certificate
	CA          *x509.CertPool
	trustedCAs  []*x509.Certificate
	// GossipKeys are all used for decryption. The first is also used for encryption.
	GossipKeys [][]byte
	// PolicyKeys verify policy signatures.
	PolicyKeys []ed25519.PublicKey
	// LedgerKey signs ledger checkpoints. It is the same on every node.
	LedgerKey ed25519.PrivateKey
}

// LoadSecrets reads the key files of node, and verifies that its peers will accept its certificate.
func LoadSecrets(node NodeIdentity) (*Secrets, error) {
	var secrets Secrets
	var err error
	if secrets.trustedCAs, err = ReadCertificates(node.CAFile); err != nil {
		return nil, err
	}
	secrets.CA = NewCertPool(secrets.trustedCAs)
	if secrets.Certificate, err = readTLSCertificate(node.CertFile, node.KeyFile); err != nil {
		return nil, err
	}
	if err := node.verifyCertificate(secrets.Certificate.Leaf, secrets.CA, time.Now()); err != nil {
		return nil, fmt.Errorf("wrong certificate: %s %w", node.CertFile, err)
	}
	if secrets.GossipKeys, err = ReadGossipKeys(node.GossipKeyFile); err != nil {
		return nil, err
	}
	if secrets.PolicyKeys, err = ReadPolicyPublicKeys(node.PolicyPubkeyFile); err != nil {
		return nil, err
	}
	if secrets.LedgerKey, err = ReadLedgerKey(node.LedgerKeyFile); err != nil {
		return nil, err
	}
	return &secrets, nil
}

// verifyCertificate checks the validity period, subject and signature of leaf. The caller prefixes the error with the
// certificate's path.
func (n NodeIdentity) verifyCertificate(leaf *x509.Certificate, roots *x509.CertPool, now time.Time) error {
	formatTime := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	switch {
	case now.After(leaf.NotAfter):
		return fmt.Errorf("expired at %s; the time on this host is %s", formatTime(leaf.NotAfter), formatTime(now))
	case now.Before(leaf.NotBefore):
		return fmt.Errorf("is not valid before %s; the time on this host is %s",
			formatTime(leaf.NotBefore), formatTime(now))
	case !slices.Contains(leaf.Subject.Organization, n.ClusterID):
		return fmt.Errorf("belongs to another cluster (%q); this node's cluster_id is %q",
			strings.Join(leaf.Subject.Organization, ","), n.ClusterID)
	case leaf.Subject.CommonName != n.Name:
		return fmt.Errorf("belongs to node %q; this node's name is %q", leaf.Subject.CommonName, n.Name)
	}
	// Verify succeeds if any of KeyUsages is allowed. A node needs both, so each is verified separately.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options := x509.VerifyOptions{Roots: roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := leaf.Verify(options); err != nil {
			return fmt.Errorf("is not accepted by the CA in %s: %w", n.CAFile, err)
		}
	}
	return nil
}
