package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// Keys holds a node's certificate, its trusted CAs and the gossip encryption keys.
type Keys struct {
	Certificate tls.Certificate
	CA          *x509.CertPool
	// GossipKeys are 16, 24 or 32 bytes long. All decrypt, and the first encrypts.
	GossipKeys [][]byte
}

func (k *Keys) validate() error {
	if k.CA == nil || len(k.GossipKeys) == 0 {
		return errors.New("transport needs a CA and a gossip key")
	}
	return nil
}

// SetKeys replaces the keys. Existing connections stay open. It must not be called concurrently.
func (n *Network) SetKeys(keys Keys) error {
	if err := keys.validate(); err != nil {
		return err
	}
	if err := n.gossip.setKeys(keys.GossipKeys); err != nil {
		return err
	}
	n.keys.Store(&keys)
	return nil
}

// connScope is the lifetime of the connections opened since the last CloseConnections.
type connScope struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// CloseConnections closes every connection, so that each peer must authenticate again.
func (n *Network) CloseConnections() {
	next := &connScope{}
	next.ctx, next.cancel = context.WithCancel(n.ctx)
	if previous := n.connScope.Swap(next); previous != nil {
		previous.cancel()
	}
}

// setKeys removes a key only when it is last in the keyring. memberlist shifts later
// keys in place, which would race with the goroutines that are decrypting.
func (g *gossip) setKeys(keys [][]byte) error {
	for _, key := range keys {
		if err := g.keyring.AddKey(key); err != nil {
			return err
		}
	}
	for _, key := range slices.Backward(keys) {
		if err := g.keyring.UseKey(key); err != nil {
			return err
		}
	}
	for _, installed := range slices.Backward(g.keyring.GetKeys()) {
		if slices.ContainsFunc(keys, func(key []byte) bool { return bytes.Equal(key, installed) }) {
			break
		}
		if err := g.keyring.RemoveKey(installed); err != nil {
			return err
		}
	}
	return nil
}
