package policy

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"testing"
)

var (
	signingKey  = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32))
	otherKey    = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32))
	trustedKeys = []ed25519.PublicKey{signingKey.Public().(ed25519.PublicKey)}
)

// buildThirdPartyEnvelope encodes an envelope as another DSSE implementation might.
func buildThirdPartyEnvelope(payloadType, payload string, keys ...ed25519.PrivateKey) []byte {
	encode := base64.RawURLEncoding.EncodeToString
	var signatures []string
	for _, key := range keys {
		signatures = append(signatures,
			fmt.Sprintf(`{"sig":%q}`, encode(ed25519.Sign(key, encodePreAuthentication(payloadType, []byte(payload))))))
	}
	return fmt.Appendf(nil, `{"extra":1,"payload":%q,"payloadType":%q,"signatures":[%s]}`, encode([]byte(payload)),
		payloadType, strings.Join(signatures, ","))
}

func TestPreAuthenticationEncodingFollowsDSSE(t *testing.T) {
	assertEqual(t, string(encodePreAuthentication("a/b", []byte("héllo"))), "DSSEv1 3 a/b 6 héllo")
}

func TestVerifyAcceptsValidEnvelopes(t *testing.T) {
	ownEnvelope := must(Sign([]byte(fullPolicy), signingKey))
	for _, envelope := range [][]byte{
		ownEnvelope,
		must(Sign([]byte("\ufeff"+strings.ReplaceAll(fullPolicy, "\n", "\r\n")), signingKey)),
		[]byte("\ufeff" + strings.ReplaceAll(string(ownEnvelope), "\n", "\r\n")),
		buildThirdPartyEnvelope(PayloadType, fullPolicy, otherKey, signingKey),
	} {
		signed, err := Verify(envelope, trustedKeys)
		if err != nil {
			t.Fatal(err)
		}
		assertEqual(t, *signed,
			Signed{mustParse(t, fullPolicy), signed.Envelope, []byte(fullPolicy), sha256.Sum256([]byte(fullPolicy))})
		assertEqual(t, must(Verify(signed.Envelope, trustedKeys)), signed)
	}
}

func TestVerifyWrapsSentinelErrors(t *testing.T) {
	valid := string(buildThirdPartyEnvelope(PayloadType, minimalPolicy, signingKey))
	for name, c := range map[string]struct {
		envelope string
		expected error
	}{
		"plain YAML":      {minimalPolicy, ErrUnsigned},
		"plain JSON":      {`{"version": 1}`, ErrUnsigned},
		"no signatures":   {string(buildThirdPartyEnvelope(PayloadType, minimalPolicy)), ErrUnsigned},
		"another key":     {string(must(Sign([]byte(minimalPolicy), otherKey))), ErrUnknownKey},
		"changed payload": {strings.Replace(valid, `"payload":"`, `"payload":"IyAK`, 1), ErrUnknownKey},
		"relabelled": {
			strings.Replace(string(buildThirdPartyEnvelope("text/plain", minimalPolicy, signingKey)), "text/plain",
				PayloadType, 1), ErrUnknownKey,
		},
		"another type":   {string(buildThirdPartyEnvelope("text/plain", minimalPolicy, signingKey)), ErrPayloadType},
		"invalid policy": {string(buildThirdPartyEnvelope(PayloadType, "version: 1", signingKey)), ErrInconsistent},
		"not UTF-8": {
			string(buildThirdPartyEnvelope(PayloadType, minimalPolicy+"#\xff", signingKey)), ErrMalformed,
		},
		"repeated payload": {strings.Replace(valid, `"extra":1`, `"payload":""`, 1), ErrMalformed},
		"truncated":        {valid[:len(valid)-10], ErrMalformed},
		"too large":        {valid + strings.Repeat(" ", MaxEnvelopeBytes), ErrMalformed},
	} {
		if _, err := Verify([]byte(c.envelope), trustedKeys); !errors.Is(err, c.expected) {
			t.Errorf("%s: actual %v, expected %v", name, err, c.expected)
		}
	}
}

func TestLargestPolicyFitsAnEnvelope(t *testing.T) {
	text := minimalPolicy + "#" + strings.Repeat("x", MaxTextBytes-len(minimalPolicy)-1)
	_, err := Verify(must(Sign([]byte(text), signingKey)), trustedKeys)
	assertEqual(t, err, nil)
}

func TestKeyFilesRoundTripAndRejectInvalidInput(t *testing.T) {
	private, public := must(EncodePrivateKey(signingKey)), must(EncodePublicKey(trustedKeys[0]))
	assertEqual(t, must(ParsePrivateKey(private)), signingKey)
	assertEqual(t, must(ParsePublicKey([]byte("\ufeff"+strings.ReplaceAll(string(public), "\n", "\r\n")))),
		trustedKeys[0])
	assertEqual(t, len(must(ParsePublicKeys(bytes.Repeat(public, 2)))), 2)

	x25519 := must(x509.MarshalPKIXPublicKey(must(ecdh.X25519().NewPublicKey(trustedKeys[0]))))
	for file, cause := range map[string]string{
		string(private):                 `"PRIVATE KEY", not "PUBLIC KEY"`,
		string(bytes.Repeat(public, 2)): "2 keys",
		"ssh-ed25519 AAAA":              "PEM",
		string(pem.EncodeToMemory(&pem.Block{Type: publicKeyBlock, Bytes: x25519})): "not Ed25519",
	} {
		_, err := ParsePublicKey([]byte(file))
		assertErrorContains(t, err, cause)
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(must(Sign([]byte(minimalPolicy), signingKey)))
	f.Add(buildThirdPartyEnvelope(PayloadType, minimalPolicy, otherKey, signingKey))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		if signed, err := Verify(envelope, trustedKeys); err == nil {
			assertEqual(t, string(signed.Text), minimalPolicy)
		}
	})
}

func FuzzParseKeys(f *testing.F) {
	f.Add(must(EncodePrivateKey(signingKey)))
	f.Add(must(EncodePublicKey(trustedKeys[0])))
	f.Fuzz(func(t *testing.T, file []byte) {
		if key, err := ParsePrivateKey(file); err == nil {
			assertEqual(t, must(ParsePrivateKey(must(EncodePrivateKey(key)))), key)
		}
		if key, err := ParsePublicKey(file); err == nil {
			assertEqual(t, must(ParsePublicKey(must(EncodePublicKey(key)))), key)
		}
	})
}
