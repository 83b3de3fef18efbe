package identity

import (
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/quorumgate/quorumgate/internal/policy"
)

// tenantIDPlaceholder is replaced with the claim tid in the issuer of a multi-tenant
// Microsoft Entra application, and in the issuer of its signing keys.
const tenantIDPlaceholder = "{tenantid}"

var guidPattern = regexp.MustCompile(`^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$`)

type jwtVerifier struct {
	settings policy.Provider
	keys     *keySource
	now      func() time.Time
}

// unverifiedJWT is a parsed token whose signature has not been verified.
type unverifiedJWT struct {
	compact   []byte
	algorithm jwa.SignatureAlgorithm
	keyID     string
	claims    claims
	// requiresKeyIssuer is set when the JWKS serves several issuers. A key that names
	// an issuer then verifies only that issuer's tokens.
	requiresKeyIssuer bool
}

// matchesIssuer reports whether the claim iss equals template, with the claim
// tid, which must be a GUID, in place of tenantIDPlaceholder.
func (t unverifiedJWT) matchesIssuer(template string) bool {
	tenantID := t.claims.getString("tid")
	if strings.Contains(template, tenantIDPlaceholder) && !guidPattern.MatchString(tenantID) {
		return false
	}
	return t.claims.getString("iss") == strings.ReplaceAll(template, tenantIDPlaceholder, tenantID)
}

func parseJWT(token string) (parsed unverifiedJWT, ok bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return parsed, false
	}
	// Decode the claims from exactly the bytes that the signature covers.
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil {
		return parsed, false
	}
	if parsed.claims, err = parseClaims(payload); err != nil {
		return parsed, false
	}
	parsed.compact = []byte(token)
	message, err := jws.Parse(parsed.compact, jws.WithCompact())
	if err != nil {
		return parsed, false
	}
	header := message.Signatures()[0].ProtectedHeaders()
	parsed.keyID, _ = header.KeyID()
	parsed.algorithm, ok = header.Algorithm()
	// No header extensions are supported, so a token that marks any as critical is rejected.
	return parsed, ok && !header.Has(jws.CriticalKey)
}

// verifyToken checks the claims before the signature, so that a token with invalid claims never
// triggers a key fetch.
func (v *jwtVerifier) verifyToken(ctx context.Context, c credential) (verification, error) {
	settings, now := v.settings.JWT, v.now()
	token, ok := parseJWT(c.token)
	if !ok {
		return verification{reason: reasonMalformed, expiresAt: now.Add(maxCacheAge)}, nil
	}
	if !token.matchesIssuer(settings.Issuer) {
		return verification{reason: reasonIssuer, expiresAt: now.Add(maxCacheAge)}, nil
	}
	token.requiresKeyIssuer = strings.Contains(settings.Issuer, tenantIDPlaceholder)
	rejected := verification{issuerMatches: true, expiresAt: now.Add(rejectionCacheAge)}
	expiresAt, timeReason := token.claims.checkValidityPeriod(now, maxCacheAge)
	id := token.claims.extractIdentity(v.settings, c)
	switch {
	case !slices.Contains(settings.Algorithms, token.algorithm.String()):
		rejected.reason = reasonAlgorithm
	case token.claims["exp"] == nil:
		rejected.reason = reasonNoExpiry
	case timeReason != reasonNone:
		rejected.reason = timeReason
	case token.claims.isRefreshToken():
		rejected.reason = reasonRefreshToken
	case !token.claims.hasAudience(settings.AudienceClaim, settings.Audiences):
		rejected.reason = reasonAudience
	case id.IsAnonymous():
		rejected.reason = reasonIdentityClaims
	}
	if rejected.reason != reasonNone {
		return rejected, nil
	}
	keys, isValid, err := v.checkSignature(ctx, token)
	if err != nil {
		return verification{}, err
	}
	if !isValid {
		rejected.reason, rejected.keysDigest = reasonSignature, keys.digest
		return rejected, nil
	}
	return verification{identity: id, issuerMatches: true, expiresAt: expiresAt, keysDigest: keys.digest}, nil
}

func (v *jwtVerifier) checkSignature(ctx context.Context, token unverifiedJWT) (keys *keySet, isValid bool, err error) {
	fetch := v.keys.loadKeys
	if keys = v.keys.getCachedKeys(v.now()); keys != nil {
		if isValid, keyKnown := token.verifySignature(keys); isValid || keyKnown {
			return keys, isValid, nil
		}
		fetch = v.keys.refetchKeys
	}
	if keys, err = fetch(ctx); err != nil {
		return nil, false, err
	}
	isValid, _ = token.verifySignature(keys)
	return keys, isValid, nil
}

// verifySignature tries the keys with the token's key ID, or all keys if it has none. keyKnown is
// true if set contains that ID.
func (t unverifiedJWT) verifySignature(set *keySet) (isValid, keyKnown bool) {
	for _, key := range set.keys {
		if keyID, _ := key.KeyID(); t.keyID != "" && keyID != t.keyID {
			continue
		}
		keyKnown = t.keyID != ""
		if algorithm, isSet := key.Algorithm(); isSet && algorithm.String() != t.algorithm.String() {
			continue
		}
		if t.requiresKeyIssuer && key.Has("issuer") {
			var keyIssuer string
			if key.Get("issuer", &keyIssuer) != nil || !t.matchesIssuer(keyIssuer) {
				continue
			}
		}
		if _, err := jws.Verify(t.compact, jws.WithCompact(), jws.WithKey(t.algorithm, key)); err == nil {
			return true, keyKnown
		}
	}
	return false, keyKnown
}

// isStillValid returns false if cached depends on a key set that has since changed or expired.
func (v *jwtVerifier) isStillValid(cached verification, now time.Time) bool {
	if cached.keysDigest == (verification{}).keysDigest {
		return true
	}
	keys := v.keys.getCachedKeys(now)
	return keys != nil && keys.digest == cached.keysDigest
}
