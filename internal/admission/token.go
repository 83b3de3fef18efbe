package admission

import (
	"slices"
	"strings"

	"github.com/quorumgate/quorumgate/fsm"
)

const (
	// maxTokenLookupsPerSecond bounds the read barriers that callers with unknown tokens can cause.
	maxTokenLookupsPerSecond = 50
	// RoleAdmin is the token role that includes all other roles.
	RoleAdmin = "admin"
)

// APIToken is the authenticated token of the gateway, application or operator that calls a node.
type APIToken struct {
	Name, Role   string
	SecretDigest fsm.Digest
}

// HasRole reports whether the token has one of roles, or RoleAdmin.
func (t *APIToken) HasRole(roles ...string) bool {
	return t.Role == RoleAdmin || slices.Contains(roles, t.Role)
}

// IsValidIn reports whether the token has the same secret and role in view. It is
// true for a view from before the cluster's bootstrap, which has no tokens.
func (t *APIToken) IsValidIn(view *fsm.View) bool {
	current := view.Tokens.Find(&t.SecretDigest)
	return len(view.Tokens.All) == 0 || current != nil && current.Role == t.Role
}

// AuthenticateToken returns the token that has secret. A token that this node does
// not have may be new, so it is looked up in the latest View before it is rejected.
func (c *Controller) AuthenticateToken(secret string) (APIToken, error) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return APIToken{}, ErrInvalidToken
	}
	digest := fsm.ComputeDigest(secret)
	token := c.options.Cluster.Tokens().Find(&digest)
	if token == nil {
		var err error
		if token, err = c.fetchToken(digest); err != nil {
			return APIToken{}, err
		}
	}
	return APIToken{Name: token.Name, Role: token.Role, SecretDigest: digest}, nil
}

func (c *Controller) fetchToken(secretDigest fsm.Digest) (*fsm.Token, error) {
	if !c.tokenLookupLimiter.Allow() {
		if reason := c.options.Cluster.NotReadyReason(); reason != "" {
			return nil, NewError(CodeNotReady, "%s", reason)
		}
		return nil, ErrInvalidToken
	}
	view, err := c.options.Cluster.FetchLatestView()
	if err != nil {
		return nil, NewError(CodeNoQuorum, "the token is unknown to this node, and the cluster lookup failed: %v", err)
	}
	if token := view.Tokens.Find(&secretDigest); token != nil {
		return token, nil
	}
	return nil, ErrInvalidToken
}
