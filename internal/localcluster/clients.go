package localcluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/policy"
)

// createClients creates API clients for the nodes' current addresses. Earlier clients remain usable until Stop.
func (c *Cluster) createClients() error {
	ca, err := c.directory.ReadCAPool()
	if err != nil {
		return err
	}
	if c.httpClient == nil {
		if c.adminToken, err = c.directory.ReadAdminToken(); err != nil {
			return err
		}
		c.httpClient = &http.Client{
			Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca}},
			Timeout:   requestTimeout,
		}
	}
	gatewayToken, err := c.directory.ReadGatewayToken()
	if err != nil {
		return err
	}
	var urls []string
	for _, node := range c.nodes {
		urls = append(urls, node.URL)
	}
	for target, token := range map[**client.Client]string{&c.gateway: gatewayToken, &c.admin: c.adminToken} {
		apiClient, err := client.New(client.Config{Endpoints: urls, Token: token, RootCAs: ca})
		if err != nil {
			return err
		}
		*target, c.clients = apiClient, append(c.clients, apiClient)
	}
	return nil
}

// Client returns a client that has the gateway token and the current URLs of all nodes. Stop closes it.
func (c *Cluster) Client() *client.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.gateway
}

// AdminClient is like Client, but has the admin token.
func (c *Cluster) AdminClient() *client.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.admin
}

// ApplyPolicy signs the policy text with the cluster's key and applies it.
func (c *Cluster) ApplyPolicy(ctx context.Context, text []byte) error {
	key, err := c.Directory().ReadPolicyKey()
	if err != nil {
		return err
	}
	envelope, err := policy.Sign(text, key)
	if err != nil {
		return err
	}
	_, err = c.AdminClient().ApplyPolicy(ctx, envelope)
	return err
}

// EnsurePolicy applies the unsigned policy text unless the cluster has the same or a higher version, and returns
// the active policy. It retries while the cluster is unavailable.
func (c *Cluster) EnsurePolicy(ctx context.Context, text []byte) (client.Policy, error) {
	requested, err := policy.Parse(text)
	if err != nil {
		return client.Policy{}, err
	}
	var current client.Policy
	var permanentErr error
	err = c.pollUntil(ctx, "a policy", func() (err error) {
		current, err = c.AdminClient().Policy(ctx)
		problem, ok := errors.AsType[*client.ProblemError](err)
		if (ok && problem.Type == client.ProblemNoPolicy) || (err == nil && current.Version < requested.Version) {
			if err = c.ApplyPolicy(ctx, text); err == nil {
				current, err = c.AdminClient().Policy(ctx)
			}
		}
		if _, isUnavailable := errors.AsType[*client.UnavailableError](err); isUnavailable {
			return err
		}
		permanentErr = err
		return nil
	})
	return current, errors.Join(err, permanentErr)
}
