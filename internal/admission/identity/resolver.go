package identity

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"net/http"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/quorumgate/quorumgate/internal/policy"
)

const (
	maxCachedTokens = 200_000
	// maxCacheAge is the maximum time for which a verification is cached.
	maxCacheAge = time.Hour
	// rejectionCacheAge is short because a token may be about to become valid.
	rejectionCacheAge = 5 * time.Second
)

// Resolver authenticates callers. A node uses one Resolver across all policy changes. It is safe
// for concurrent use.
type Resolver struct {
	logger           *slog.Logger
	observeRejection RejectionObserver
	client           *http.Client
	now              func() time.Time
	getenv           func(string) string
	// lifetimeCtx is canceled by Close. Provider requests use it instead of a caller's context,
	// because several callers may wait for the same request.
	lifetimeCtx context.Context
	cancel      context.CancelFunc

	cache *otter.Cache[cacheKey, verification]

	rebuildMutex     sync.Mutex
	lastProviderID   uint64
	currentProviders atomic.Pointer[providerSet]
}

// providerSet is the state of one policy's providers.
type providerSet struct {
	policy    *policy.Policy
	providers []*provider
}

type provider struct {
	// id changes whenever the settings change, which invalidates the provider's cache entries.
	id       uint64
	settings policy.Provider
	verifier verifier
	// nextLogTimesMs holds, by reason, the Unix time before which no rejection is logged.
	nextLogTimesMs [reasonCount]atomic.Int64
}

// verifier verifies the tokens of one provider.
type verifier interface {
	verifyToken(ctx context.Context, c credential) (verification, error)
	// isStillValid reports whether an unexpired cache entry can still be used. For a JWT, it cannot
	// once the provider's keys have changed.
	isStillValid(cached verification, now time.Time) bool
}

type cacheKey struct {
	providerID uint64
	digest     [sha256.Size]byte
}

// verification is the result of verifying one token with one provider.
type verification struct {
	identity Identity
	// reason is reasonNone if the token verified or was not sent to the provider.
	reason rejectionReason
	// issuerMatches is true if the token names this provider as its issuer, even if the token is
	// invalid.
	issuerMatches bool
	expiresAt     time.Time
	// keysDigest identifies the key set that a JWT was verified against.
	keysDigest [sha256.Size]byte
}

// NewResolver returns a resolver that reads client secrets from the environment.
// It calls no provider until a token needs it. observeRejection may be nil.
func NewResolver(logger *slog.Logger, observeRejection RejectionObserver) *Resolver {
	r := &Resolver{
		logger:           logger,
		observeRejection: observeRejection,
		client:           newHTTPClient(),
		now:              time.Now,
		getenv:           os.Getenv,
		cache: otter.Must(&otter.Options[cacheKey, verification]{
			MaximumSize:      maxCachedTokens,
			ExpiryCalculator: otter.ExpiryWriting[cacheKey, verification](maxCacheAge),
		}),
	}
	r.lifetimeCtx, r.cancel = context.WithCancel(context.Background())
	r.currentProviders.Store(&providerSet{})
	return r
}

// Close cancels all provider requests and stops the cache's goroutines.
func (r *Resolver) Close() {
	r.cancel()
	r.cache.StopAllGoroutines()
	r.client.CloseIdleConnections()
}

// Resolve returns the identity that gateway asserts, if there is one. Otherwise it verifies the API
// keys in header, then the tokens of p's providers, and returns the one caller that all valid
// credentials belong to. lookup may be nil. Every error wraps ErrUnavailable or ErrAmbiguous.
func (r *Resolver) Resolve(
	ctx context.Context,
	p *policy.Policy,
	gateway policy.Gateway,
	header http.Header,
	lookup KeyLookup,
) (Identity, error) {
	if id := readAssertedIdentity(gateway, header); !id.IsAnonymous() {
		return id, nil
	}
	var caller Identity
	var authorization credential
	verified := make([]string, 0, 4)
	for _, name := range policy.APIKeyHeaders {
		c, repeated := readHeaderCredential(header, name)
		if repeated {
			return Identity{}, ErrAmbiguous
		}
		if name == "Authorization" {
			authorization = c
		}
		if id := c.lookUpAPIKey(lookup); !id.IsAnonymous() {
			if !caller.mergeCaller(id) {
				return Identity{}, ErrAmbiguous
			}
			verified = append(verified, c.token)
		}
	}
	var rejections []rejection
	for _, provider := range r.loadProviders(p) {
		credentials, err := provider.appendCredentials(make([]credential, 0, 2), header, authorization)
		if err != nil {
			return Identity{}, err
		}
		for _, c := range credentials {
			// A JWT that its issuer has rejected is not sent to an introspection endpoint, which
			// could be a third party.
			if c.token == "" || slices.Contains(verified, c.token) ||
				provider.settings.Introspection != nil && isRejectedByIssuer(rejections, c.token) {
				continue
			}
			switch result, err := r.verifyWithCache(ctx, provider, c); {
			case err != nil:
				return Identity{}, err
			case !result.identity.IsAnonymous():
				if !caller.mergeCaller(result.identity) {
					return Identity{}, ErrAmbiguous
				}
				verified = append(verified, c.token)
			case result.reason != reasonNone:
				rejections = append(rejections, rejection{provider, c.token, result.reason, result.issuerMatches})
			}
		}
	}
	if caller.IsAnonymous() {
		r.reportRejections(rejections)
	}
	return caller, nil
}

// appendCredentials appends the tokens in the provider's header or cookie.
// authorization is the parsed Authorization header, which is hashed only once.
func (p *provider) appendCredentials(
	credentials []credential, header http.Header, authorization credential,
) ([]credential, error) {
	switch {
	case p.settings.Cookie != "":
		return appendCookieCredentials(credentials, header, p.settings.Cookie)
	case p.settings.Header == "Authorization":
		return append(credentials, authorization), nil
	}
	c, repeated := readHeaderCredential(header, p.settings.Header)
	if repeated {
		return nil, ErrAmbiguous
	}
	return append(credentials, c), nil
}

func (r *Resolver) verifyWithCache(ctx context.Context, p *provider, c credential) (verification, error) {
	key, now := cacheKey{p.id, c.digest}, r.now()
	if result, ok := r.cache.GetIfPresent(key); ok && now.Before(result.expiresAt) &&
		p.verifier.isStillValid(result, now) {
		return result, nil
	}
	result, err := p.verifier.verifyToken(ctx, c)
	if err != nil {
		return verification{}, err
	}
	if result.expiresAt.After(now) {
		r.cache.Set(key, result)
	}
	return result, nil
}

// loadProviders returns the providers of p. After a policy change, it reuses each provider whose
// settings are unchanged, with its keys and cache entries.
func (r *Resolver) loadProviders(p *policy.Policy) []*provider {
	if set := r.currentProviders.Load(); set.policy == p {
		return set.providers
	}
	r.rebuildMutex.Lock()
	defer r.rebuildMutex.Unlock()
	old := r.currentProviders.Load()
	set := &providerSet{policy: p}
	for _, settings := range p.Providers {
		if i := slices.IndexFunc(
			old.providers,
			func(p *provider) bool { return reflect.DeepEqual(p.settings, settings) },
		); i >= 0 {
			set.providers = append(set.providers, old.providers[i])
		} else {
			set.providers = append(set.providers, r.newProvider(settings))
		}
	}
	// A request that still uses the previous policy must not replace the newer set.
	if old.policy == nil || p.Version >= old.policy.Version {
		r.currentProviders.Store(set)
	}
	return set.providers
}

func (r *Resolver) newProvider(settings policy.Provider) *provider {
	r.lastProviderID++
	p := &provider{id: r.lastProviderID, settings: settings}
	remote := &endpoint{resolver: r, providerName: settings.Name}
	if settings.JWT != nil {
		p.verifier = &jwtVerifier{
			settings: settings,
			keys:     &keySource{endpoint: remote, url: settings.JWT.JWKSURL},
			now:      r.now,
		}
	} else {
		p.verifier = &introspector{endpoint: remote, settings: settings}
	}
	return p
}
