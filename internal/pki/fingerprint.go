package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"slices"
)

// Fingerprints identifies the certificates and gossip keys of a node without revealing any secret.
type Fingerprints struct {
	Certificate string
	// Issuer is the element of TrustedCAs that signed Certificate.
	Issuer string
	// TrustedCAs is sorted.
	TrustedCAs []string
	// ExpiresAtMs is the Unix time at which Certificate or Issuer expires, whichever is earlier.
	ExpiresAtMs int64
	// GossipKeys is in file order, so the first element is the encryption key.
	GossipKeys []string
}

// ComputeFingerprints returns the fingerprints of the certificates and gossip keys in s.
func (s *Secrets) ComputeFingerprints() Fingerprints {
	return ComputeFingerprints(s.Certificate.Leaf, s.trustedCAs, s.GossipKeys)
}

// ComputeFingerprints returns the fingerprints of a node certificate, the CAs that the node trusts and its gossip keys.
func ComputeFingerprints(leaf *x509.Certificate, trustedCAs []*x509.Certificate, gossipKeys [][]byte) Fingerprints {
	result := Fingerprints{Certificate: computeFingerprint(leaf.Raw), ExpiresAtMs: leaf.NotAfter.UnixMilli()}
	for _, ca := range trustedCAs {
		result.TrustedCAs = append(result.TrustedCAs, computeFingerprint(ca.Raw))
		if leaf.CheckSignatureFrom(ca) == nil {
			result.Issuer = computeFingerprint(ca.Raw)
			result.ExpiresAtMs = min(result.ExpiresAtMs, ca.NotAfter.UnixMilli())
		}
	}
	slices.Sort(result.TrustedCAs)
	for _, key := range gossipKeys {
		result.GossipKeys = append(result.GossipKeys, computeFingerprint(key))
	}
	return result
}

// computeFingerprint returns the first 8 bytes of the SHA-256 digest of data in hexadecimal. For a certificate, this is
// a prefix of the SHA-256 fingerprint that openssl prints.
func computeFingerprint(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:8])
}
