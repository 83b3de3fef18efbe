package ledger

import (
	"crypto/ed25519"
	"encoding/base64"

	"fmt"

	"golang.org/x/mod/sumdb/note"
)

// signer signs C2SP notes, with the ledger's origin as the key name.
type signer struct {
	note.Verifier
	key ed25519.PrivateKey
}

// NewVerifier returns a verifier for the notes that key signed for the ledger named origin.
func NewVerifier(origin string, key ed25519.PublicKey) (note.Verifier, error) {
	encoded, err := note.NewEd25519VerifierKey(origin, key)
	if err != nil {
		return nil, err
	}
	verifier, err := note.NewVerifier(encoded)
	if err != nil {
		return nil, fmt.Errorf("invalid ledger origin %q: %w", origin, err)
	}
	return verifier, nil
}

func newSigner(origin string, key ed25519.PrivateKey) (*signer, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("the ledger's Ed25519 key has %d bytes, expected %d", len(key), ed25519.PrivateKeySize)
	}
	verifier, err := NewVerifier(origin, key.Public().(ed25519.PublicKey))
	return &signer{Verifier: verifier, key: key}, err
}

// Sign implements note.Signer.
func (s *signer) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.key, message), nil }

// SignNote returns text, which must end in a newline, as a C2SP note signed with the ledger's key.
func (l *Ledger) SignNote(text string) (string, error) {
	signed, err := note.Sign(&note.Note{Text: text}, l.signer)
	return string(signed), err
}

// SignCheckpoint returns the signed C2SP checkpoint of the tree that frontier represents.
func (l *Ledger) SignCheckpoint(frontier Span) (string, error) {
	root := frontier.Root()
	return l.SignNote(
		fmt.Sprintf("%s\n%d\n%s\n", l.options.Origin, frontier.End, base64.StdEncoding.EncodeToString(root[:])),
	)
}

// Frontier returns the frontier of the complete tree.
func (l *Ledger) Frontier() Span {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.builder.computeEndFrontier()
}
