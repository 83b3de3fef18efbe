package provision

import (
	"crypto/ed25519"
	"crypto/x509"
	"net/url"
	"path/filepath"
	"time"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
	"github.com/quorumgate/quorumgate/internal/pki"
)

// keyFiles lists the key files of a cluster directory. Those with isShared are also copied to every node
// directory.
var keyFiles = []struct {
	fileEntry
	isShared bool
}{
	{fileEntry{path: caKeyFile, mode: secretMode}, false},
	{fileEntry{path: policyKeyFile, mode: secretMode}, false},
	{fileEntry{path: ledgerPubkeyFile, mode: publicMode}, false},
	{fileEntry{path: caFile, mode: publicMode}, true},
	{fileEntry{path: policyPubkeyFile, mode: publicMode}, true},
	{fileEntry{path: gossipKeyFile, mode: secretMode}, true},
	{fileEntry{path: ledgerKeyFile, mode: secretMode}, true},
}

// generateKeys returns the contents of a new cluster's keyFiles by path. It generates a policy signing key only if
// policyKeys is empty.
func generateKeys(ca *pki.KeyPair, policyKeys []ed25519.PublicKey) (map[string][]byte, error) {
	keys := map[string][]byte{
		caFile:        pki.EncodeCertificates(ca.Certificate),
		caKeyFile:     ca.KeyPEM,
		gossipKeyFile: pki.EncodeGossipKeys(pki.NewGossipKey()),
	}
	var err error
	if keys[ledgerPubkeyFile], keys[ledgerKeyFile], err = pki.NewSigningKey(); err != nil {
		return nil, err
	}
	if len(policyKeys) == 0 {
		keys[policyPubkeyFile], keys[policyKeyFile], err = pki.NewSigningKey()
		return keys, err
	}
	keys[policyPubkeyFile], err = pki.EncodePublicKeys(policyKeys)
	return keys, err
}

// buildKeyFiles returns the key files of the cluster directory, and the subset that is copied to every node.
func buildKeyFiles(keys map[string][]byte) (all, shared []fileEntry) {
	for _, key := range keyFiles {
		if key.data = keys[key.path]; key.data == nil {
			continue
		}
		all = append(all, key.fileEntry)
		if key.isShared {
			shared = append(shared, key.fileEntry)
		}
	}
	return all, shared
}

// readSharedKeys reads the key files that are copied to every node.
func (c *ClusterDirectory) readSharedKeys() ([]fileEntry, error) {
	var shared []fileEntry
	for _, key := range keyFiles {
		if !key.isShared {
			continue
		}
		text, err := textfile.Read(c.resolvePath(key.path))
		if err != nil {
			return nil, err
		}
		shared = append(shared, fileEntry{key.path, key.mode, text})
	}
	return shared, nil
}

// readCA returns the CA whose private key is in the directory, and all trusted CA certificates.
func (c *ClusterDirectory) readCA() (signer *pki.KeyPair, trusted []*x509.Certificate, err error) {
	return pki.ReadCA(c.resolvePath(caFile), c.resolvePath(caKeyFile))
}

// issueCertificateFiles issues a new key and certificate for the node's hosts.
func (n *NodeEntry) issueCertificateFiles(ca *pki.KeyPair) ([]fileEntry, error) {
	apiURL, err := url.Parse(n.URL)
	if err != nil {
		return nil, err
	}
	pair, err := pki.IssueNodeCertificate(ca, n.Name, append([]string{apiURL.Hostname()}, n.APIHosts...), time.Now())
	if err != nil {
		return nil, err
	}
	return []fileEntry{
		{nodeCertFile, publicMode, pki.EncodeCertificates(pair.Certificate)},
		{nodeKeyFile, secretMode, pair.KeyPEM},
	}, nil
}

// ReadNodeFingerprints returns the fingerprints that the named node reports once it has loaded the current files of
// this directory.
func (c *ClusterDirectory) ReadNodeFingerprints(name string) (pki.Fingerprints, error) {
	trustedCAs, err := pki.ReadCertificates(c.resolvePath(caFile))
	if err != nil {
		return pki.Fingerprints{}, err
	}
	gossipKeys, err := pki.ReadGossipKeys(c.resolvePath(gossipKeyFile))
	if err != nil {
		return pki.Fingerprints{}, err
	}
	chain, err := pki.ReadCertificates(filepath.Join(c.Dir, name, nodeCertFile))
	if err != nil {
		return pki.Fingerprints{}, err
	}
	return pki.ComputeFingerprints(chain[0], trustedCAs, gossipKeys), nil
}
