package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/quorumgate/quorumgate/api"
)

// Tokens lists the API tokens. Like all calls in this file, it needs an admin token.
func (c *Client) Tokens(ctx context.Context) (api.Tokens, error) {
	return invoke[api.Tokens](ctx, c, http.MethodGet, api.PathTokens, nil)
}

// SetToken adds a token, or replaces the role and secrets of the one of that name.
func (c *Client) SetToken(ctx context.Context, token api.Token) (api.Tokens, error) {
	return invokeJSON[api.Tokens](ctx, c, http.MethodPut, buildTokenPath(token.Name), token)
}

// RevokeToken removes a token. Removing one that does not exist succeeds.
func (c *Client) RevokeToken(ctx context.Context, name string) (api.Tokens, error) {
	return invoke[api.Tokens](ctx, c, http.MethodDelete, buildTokenPath(name), nil)
}

// PolicyKeys returns the keys that may sign a policy.
func (c *Client) PolicyKeys(ctx context.Context) (api.PolicyKeys, error) {
	return invoke[api.PolicyKeys](ctx, c, http.MethodGet, api.PathPolicyKeys, nil)
}

// SetPolicyKeys replaces the keys that may sign a policy.
func (c *Client) SetPolicyKeys(ctx context.Context, keys api.PolicyKeys) (api.PolicyKeys, error) {
	return invokeJSON[api.PolicyKeys](ctx, c, http.MethodPut, api.PathPolicyKeys, keys)
}

func buildTokenPath(name string) string { return api.PathTokens + "/" + url.PathEscape(name) }
