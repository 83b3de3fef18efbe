package fsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

// Limits on API tokens. A token has more than one secret only during a rotation.
const (
	MaxTokens          = 256
	MaxSecretsPerToken = 4
)

// adminRole is the only role that the state machine interprets: it rejects a change that would
// remove the last token with this role.
const adminRole = "admin"

// Token is a named API credential. Any of its Secrets authenticates a client with its Role.
type Token struct {
	Name    string
	Role    string
	Secrets []Digest
}

// TokenSet is an immutable set of API tokens.
type TokenSet struct {
	// All is sorted by name.
	All      []Token
	bySecret map[Digest]*Token
}

// NewTokenSet sorts and indexes tokens. It takes ownership of the slice.
func NewTokenSet(tokens []Token) TokenSet {
	slices.SortStableFunc(tokens, func(a, b Token) int { return strings.Compare(a.Name, b.Name) })
	set := TokenSet{All: tokens, bySecret: map[Digest]*Token{}}
	for i := range tokens {
		for _, secret := range tokens[i].Secrets {
			set.bySecret[secret] = &tokens[i]
		}
	}
	return set
}

// Find returns the token that has the given secret digest, or nil. The lookup key is a digest, so
// the timing reveals nothing about a secret.
func (s TokenSet) Find(secret *Digest) *Token { return s.bySecret[*secret] }

// setTokens adds or replaces each changed token by name. A token without secrets is revoked.
func (s *State) setTokens(changed []Token, record *Record) error {
	tokens := slices.Clone(s.view.Tokens.All)
	var descriptions []string
	for _, token := range changed {
		if len(token.Secrets) > MaxSecretsPerToken {
			return fmt.Errorf("token %q has %d secrets (maximum %d)", token.Name, len(token.Secrets),
				MaxSecretsPerToken)
		}
		tokens = slices.DeleteFunc(tokens, func(t Token) bool { return t.Name == token.Name })
		for _, other := range tokens {
			isShared := func(secret Digest) bool { return slices.Contains(other.Secrets, secret) }
			if slices.ContainsFunc(token.Secrets, isShared) {
				return fmt.Errorf("token %q has the same secret as token %q", token.Name, other.Name)
			}
		}
		if len(token.Secrets) > 0 {
			tokens = append(tokens, token)
		}
		descriptions = append(descriptions, token.describe())
	}
	next := NewTokenSet(tokens)
	switch {
	case len(tokens) > MaxTokens:
		return fmt.Errorf("token limit exceeded: the change would result in %d tokens (maximum %d)", len(tokens),
			MaxTokens)
	case !slices.ContainsFunc(tokens, func(t Token) bool { return t.Role == adminRole }):
		return errors.New("the change would leave no admin token; add another admin token first")
	case slices.EqualFunc(next.All, s.view.Tokens.All, func(a, b Token) bool { return a.describe() == b.describe() }):
		return nil
	}
	record.Change.Text = strings.Join(descriptions, "; ")
	s.emitRecord(record)
	s.publishView(false, func(v *View) { v.Tokens = next })
	return nil
}

// describe returns the token's text in a change record. Receipts hash it, so it must not change.
func (t *Token) describe() string {
	if len(t.Secrets) == 0 {
		return fmt.Sprintf("token %q revoked", t.Name)
	}
	return fmt.Sprintf("token %q %s %v", t.Name, t.Role, t.Secrets)
}

func (t *Token) appendTo(buf []byte) []byte {
	buf = binenc.AppendBytes(binenc.AppendBytes(buf, t.Name), t.Role)
	return appendList(buf, t.Secrets, func(secret *Digest, buf []byte) []byte { return append(buf, secret[:]...) })
}

func readToken(r *binenc.Reader) Token {
	return Token{Name: r.Text(), Role: r.Text(), Secrets: readList(r, func(r *binenc.Reader) (secret Digest) {
		r.ReadFull(secret[:])
		return secret
	})}
}
