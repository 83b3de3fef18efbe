package identity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quorumgate/quorumgate/internal/policy"
)

const maxSecretBytes = 4 << 10

// introspector verifies opaque tokens with an RFC 7662 introspection endpoint.
type introspector struct {
	*endpoint
	settings policy.Provider
}

func (i *introspector) verifyToken(ctx context.Context, c credential) (verification, error) {
	// A token with GeneratedKeyPrefix may be a valid API key that has not been replicated to this
	// node yet, so it is never sent to a provider.
	if !strings.HasPrefix(c.token, i.settings.Introspection.TokenPrefix) ||
		strings.HasPrefix(c.token, GeneratedKeyPrefix) ||
		strings.ContainsFunc(c.token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return verification{}, nil
	}
	return awaitSharedCall(ctx, i.endpoint, string(c.digest[:]),
		func() (verification, error) { return i.introspectToken(c) })
}

func (*introspector) isStillValid(verification, time.Time) bool { return true }

func (i *introspector) introspectToken(c credential) (verification, error) {
	settings := i.settings.Introspection
	secret, err := i.readClientSecret()
	if err != nil {
		i.startBackoff()
		return verification{}, err
	}
	form := url.Values{"token": {c.token}, "token_type_hint": {"access_token"}}
	responseBody, err := i.sendRequest(http.MethodPost, settings.URL, form.Encode(), func(request *http.Request) {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		// OAuth requires the client ID and secret to be form-encoded before Basic encoding.
		request.SetBasicAuth(url.QueryEscape(settings.ClientID), url.QueryEscape(secret))
	})
	if err != nil {
		return verification{}, err
	}
	return i.parseResponse(responseBody, c)
}

func (i *introspector) parseResponse(responseBody []byte, c credential) (verification, error) {
	settings, now := i.settings.Introspection, i.resolver.now()
	responseClaims, err := parseClaims(responseBody)
	active := responseClaims["active"].Kind()
	if err != nil || active != 't' && active != 'f' {
		return verification{}, errors.New(`the response is not a JSON object with "active" true or false`)
	}
	cacheAge := time.Duration(settings.CacheMs) * time.Millisecond
	expiresAt, reason := responseClaims.checkValidityPeriod(now, cacheAge)
	switch {
	case active == 'f':
		reason = reasonInactive
	case reason != reasonNone:
	case responseClaims.isRefreshToken():
		reason = reasonRefreshToken
	case len(settings.Audiences) > 0 && !responseClaims.hasAudience(settings.AudienceClaim, settings.Audiences):
		reason = reasonAudience
	}
	if reason != reasonNone {
		return verification{reason: reason, expiresAt: now.Add(min(cacheAge, rejectionCacheAge))}, nil
	}
	id := responseClaims.extractIdentity(i.settings, c)
	if id.IsAnonymous() {
		reason = reasonIdentityClaims
	}
	return verification{identity: id, reason: reason, expiresAt: expiresAt}, nil
}

// readClientSecret runs for every request, so that the secret file can be rotated without a
// restart. It fails unless the URL in the node's environment equals the URL in the policy, so that
// a policy alone cannot redirect the secret.
func (i *introspector) readClientSecret() (string, error) {
	settings, getenv := i.settings.Introspection, i.resolver.getenv
	name := settings.ClientSecretEnv
	if getenv(name+"_URL") != settings.URL {
		return "", fmt.Errorf("to allow sending the client secret to %s, set %s_URL to that URL on this node",
			settings.URL, name)
	}
	secret := getenv(name)
	if path := getenv(name + "_FILE"); secret == "" && path != "" {
		var err error
		if secret, err = readSecretFile(path); err != nil {
			return "", fmt.Errorf("%s_FILE: %w", name, err)
		}
	}
	if secret == "" {
		return "", fmt.Errorf("the client secret is missing: set %s or %s_FILE on this node", name, name)
	}
	return secret, nil
}

func readSecretFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(
		io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretBytes+1),
	)
	if len(text) > maxSecretBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxSecretBytes)
	}
	return strings.TrimSpace(string(text)), err
}
