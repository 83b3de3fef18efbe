package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwk"
)

const (
	maxKeys = 100
	// keyRefreshAge is the age at which keys are refreshed in the background. If the refresh keeps
	// failing, they remain in use until maxKeyAge.
	keyRefreshAge = 5 * time.Minute
	maxKeyAge     = time.Hour
	// refetchInterval is the minimum time between fetches that unknown key IDs trigger.
	refetchInterval = 10 * time.Second
)

// keySet is one parsed response from a JWKS URL.
type keySet struct {
	keys      []jwk.Key
	digest    [sha256.Size]byte
	fetchedAt time.Time
}

// keySource fetches and caches a provider's signing keys.
type keySource struct {
	*endpoint
	url string

	latest          atomic.Pointer[keySet]
	refreshing      atomic.Bool
	lastFetchFailed atomic.Bool
	// nextRefetchAt is the earliest time at which an unknown key ID may trigger a fetch.
	nextRefetchAt atomic.Pointer[time.Time]
}

// getCachedKeys returns the cached keys without blocking, or nil if there are none younger than
// maxKeyAge. It starts a background refresh if one is due.
func (s *keySource) getCachedKeys(now time.Time) *keySet {
	set := s.latest.Load()
	if set == nil || now.Sub(set.fetchedAt) >= maxKeyAge {
		return nil
	}
	if now.Sub(set.fetchedAt) >= keyRefreshAge && !s.isInBackoff() && s.refreshing.CompareAndSwap(false, true) {
		go func() {
			<-startSharedCall(s.endpoint, "", s.fetchKeys)
			s.refreshing.Store(false)
		}()
	}
	return set
}

func (s *keySource) loadKeys(ctx context.Context) (*keySet, error) {
	return awaitSharedCall(ctx, s.endpoint, "", s.fetchKeys)
}

// refetchKeys fetches the keys again, at most once per refetchInterval, after a token named an
// unknown key ID. The interval starts when the fetch ends, so that concurrent requests with a new
// key share one fetch.
func (s *keySource) refetchKeys(ctx context.Context) (*keySet, error) {
	if !s.isBefore(&s.nextRefetchAt) {
		return awaitSharedCall(ctx, s.endpoint, "refetch", func() (*keySet, error) {
			// Another fetch may have ended since the check above.
			if s.isBefore(&s.nextRefetchAt) && !s.lastFetchFailed.Load() {
				return s.latest.Load(), nil
			}
			defer func() { s.nextRefetchAt.Store(new(s.resolver.now().Add(refetchInterval))) }()
			return s.fetchKeys()
		})
	}
	if s.lastFetchFailed.Load() {
		return nil, s.newUnavailableError()
	}
	return s.latest.Load(), nil
}

func (s *keySource) fetchKeys() (*keySet, error) {
	startedAt := s.resolver.now()
	responseBody, err := s.sendRequest(http.MethodGet, s.url, "", nil)
	var keys []jwk.Key
	if err == nil {
		keys, err = parseKeys(responseBody)
	}
	s.lastFetchFailed.Store(err != nil)
	if err != nil {
		s.startBackoff()
		return nil, err
	}
	set := &keySet{keys, sha256.Sum256(responseBody), startedAt}
	// A refresh and a refetch may overlap. Keep the result of the one that started later.
	for {
		latest := s.latest.Load()
		if latest != nil && latest.fetchedAt.After(startedAt) {
			return latest, nil
		}
		if s.latest.CompareAndSwap(latest, set) {
			return set, nil
		}
	}
}

// parseKeys returns the signature keys in a JWKS. It skips unknown key types, as RFC 7517
// recommends.
func parseKeys(responseBody []byte) ([]jwk.Key, error) {
	document, err := parseClaims(responseBody)
	if err != nil || document["keys"].Kind() != '[' {
		return nil, errors.New(`the response is not a JWKS: it has no "keys" list`)
	}
	set, err := jwk.Parse(responseBody, jwk.WithIgnoreParseError(true), jwk.WithMaxKeys(maxKeys))
	if err != nil {
		return nil, fmt.Errorf("the response is not a JWKS: %w", err)
	}
	var keys []jwk.Key
	for i := range set.Len() {
		key, _ := set.Key(i)
		if use, isSet := key.KeyUsage(); !isSet || use == string(jwk.ForSignature) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
