package policy

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// PayloadType is the payload type of a policy in a DSSE (Dead Simple Signing Envelope). It also
	// covers JSON, which is valid YAML.
	PayloadType = "application/vnd.quorumgate.policy+yaml"
	// MaxEnvelopeBytes is large enough for MaxTextBytes in base64.
	MaxEnvelopeBytes = 2 * MaxTextBytes

	maxSignatures = 16
)

// The errors that Verify wraps.
var (
	ErrMalformed    = errors.New("the policy's envelope is malformed")
	ErrUnsigned     = errors.New("the policy is unsigned")
	ErrUnknownKey   = errors.New("the policy is signed by an unknown key, or was changed after signing")
	ErrPayloadType  = errors.New("the envelope has the wrong payload type")
	ErrInconsistent = errors.New("the policy is inconsistent")
)

// dsseEnvelope ignores unknown fields, as DSSE requires.
type dsseEnvelope struct {
	PayloadType string          `json:"payloadType"`
	Payload     string          `json:"payload"`
	Signatures  []dsseSignature `json:"signatures"`
}

type dsseSignature struct {
	KeyID string `json:"keyid"`
	Sig   string `json:"sig"`
}

// Sign validates the policy in text, converts it to UTF-8 with LF line endings, and returns it in a
// DSSE envelope signed with key.
func Sign(text []byte, key ed25519.PrivateKey) (envelope []byte, err error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("the signing key is not an Ed25519 private key")
	}
	if text, err = normalizeText(text); err != nil {
		return nil, err
	}
	policy, err := Parse(text)
	if err == nil {
		err = policy.Validate()
	}
	if err != nil {
		return nil, err
	}
	envelope, err = json.Marshal(dsseEnvelope{
		PayloadType: PayloadType,
		Payload:     base64.StdEncoding.EncodeToString(text),
		Signatures: []dsseSignature{{
			KeyID: KeyID(key.Public().(ed25519.PublicKey)),
			Sig:   base64.StdEncoding.EncodeToString(ed25519.Sign(key, encodePreAuthentication(PayloadType, text))),
		}},
	}, jsontext.WithIndent("  "))
	return append(envelope, '\n'), err
}

// Verify checks that one of keys signed envelope, and returns the parsed policy. Its errors wrap
// ErrMalformed, ErrUnsigned, ErrUnknownKey, ErrPayloadType or ErrInconsistent.
func Verify(envelope []byte, keys []ed25519.PublicKey) (*Signed, error) {
	decoded, payload, err := decodeEnvelope(envelope)
	if err != nil {
		return nil, err
	}
	message := encodePreAuthentication(decoded.PayloadType, payload)
	if !slices.ContainsFunc(decoded.Signatures, func(s dsseSignature) bool { return s.verifyWithAny(keys, message) }) {
		return nil, fmt.Errorf("%w (its key id is %.64q)", ErrUnknownKey, decoded.Signatures[0].KeyID)
	}
	if !utf8.Valid(payload) {
		return nil, fmt.Errorf("%w: the payload is not UTF-8", ErrMalformed)
	}
	policy, err := Parse(payload)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInconsistent, err)
	}
	if maxBytes := 2 * level1MaxTextBytes; len(envelope) > maxBytes && policy.MinLevel < 2 {
		policy.LevelRequirement = LevelRequirement{2, fmt.Sprintf("an envelope of more than %d bytes", maxBytes)}
	}
	return &Signed{Policy: policy, Envelope: bytes.Clone(envelope), Text: payload, SHA256: sha256.Sum256(payload)}, nil
}

// ExtractUnverifiedText returns the payload of envelope without verifying any signature.
func ExtractUnverifiedText(envelope []byte) ([]byte, error) {
	_, payload, err := decodeEnvelope(envelope)
	return payload, err
}

// IsEnvelope reports whether file is a DSSE envelope, possibly malformed, rather than an unsigned
// policy. It looks for a JSON object with at least one envelope key.
func IsEnvelope(file []byte) bool {
	text, err := decodeText(file)
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	if opening, _ := decoder.ReadToken(); err != nil || opening.Kind() != '{' {
		return false
	}
	for {
		key, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		if slices.Contains([]string{"payload", "payloadType", "signatures"}, key.String()) {
			return true
		}
		if decoder.SkipValue() != nil {
			return false
		}
	}
}

func decodeEnvelope(file []byte) (envelope dsseEnvelope, payload []byte, err error) {
	if len(file) > MaxEnvelopeBytes {
		return envelope, nil, fmt.Errorf("%w: it is larger than %d bytes", ErrMalformed, MaxEnvelopeBytes)
	}
	if !IsEnvelope(file) {
		return envelope, nil, fmt.Errorf("%w: this is not a DSSE envelope; `quorumgate policy sign` creates one",
			ErrUnsigned)
	}
	// The JSON library's error text differs between processes, so it is omitted to keep Verify
	// deterministic.
	if text, err := decodeText(file); err != nil || json.Unmarshal(text, &envelope) != nil {
		return envelope, nil, fmt.Errorf("%w: it is not valid JSON, or a field is repeated or has the wrong type",
			ErrMalformed)
	}
	switch {
	case len(envelope.Signatures) == 0:
		return envelope, nil, fmt.Errorf("%w: the envelope has no signatures", ErrUnsigned)
	case len(envelope.Signatures) > maxSignatures:
		return envelope, nil, fmt.Errorf("%w: it has more than %d signatures", ErrMalformed, maxSignatures)
	case envelope.PayloadType != PayloadType:
		return envelope, nil, fmt.Errorf("%w: %.100q, not %q", ErrPayloadType, envelope.PayloadType, PayloadType)
	}
	if payload, err = decodeBase64(envelope.Payload); err != nil {
		return envelope, nil, fmt.Errorf("%w: the payload is not base64", ErrMalformed)
	}
	return envelope, payload, nil
}

// verifyWithAny reports whether s is a signature of message by one of keys. It ignores the key ID,
// which is unauthenticated.
func (s dsseSignature) verifyWithAny(keys []ed25519.PublicKey, message []byte) bool {
	signature, err := decodeBase64(s.Sig)
	return err == nil && slices.ContainsFunc(keys, func(key ed25519.PublicKey) bool {
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
	})
}

// encodePreAuthentication returns the bytes that DSSE signs (its pre-authentication encoding).
func encodePreAuthentication(payloadType string, payload []byte) []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload)
}

// decodeBase64 accepts both the standard and the URL-safe alphabet, as DSSE requires.
func decodeBase64(text string) ([]byte, error) {
	standard := strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "=\r\n"))
	return base64.RawStdEncoding.DecodeString(standard)
}
