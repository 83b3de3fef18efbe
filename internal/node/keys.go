package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/pki"
	"github.com/quorumgate/quorumgate/internal/version"
	"github.com/quorumgate/quorumgate/transport"
)

const (
	// pollInterval is the period of the node's background tasks. Key files are polled
	// because a file watch would miss the symlink swap of a mounted secret.
	pollInterval          = 500 * time.Millisecond
	expiryWarningInterval = 24 * time.Hour
)

// activeKeys describes the keys that the node uses. It is immutable.
type activeKeys struct {
	certificate  *tls.Certificate
	fingerprints cluster.NodeKeys
	// reloadError is set while the key files on disk cannot be loaded.
	reloadError string
}

func newActiveKeys(secrets *pki.Secrets) *activeKeys {
	return &activeKeys{certificate: &secrets.Certificate, fingerprints: cluster.NodeKeys(secrets.ComputeFingerprints())}
}

func newTransportKeys(secrets *pki.Secrets) transport.Keys {
	return transport.Keys{Certificate: secrets.Certificate, CA: secrets.CA, GossipKeys: secrets.GossipKeys}
}

// watchKeys loads new certificates and gossip keys once the files form a valid set.
// Until then, for example during a copy, the previous keys stay active.
func (n *node) watchKeys(ctx context.Context) {
	var lastWarningTime time.Time
	runPeriodically(ctx, pollInterval, func() {
		if err := n.reloadKeys(); err != nil {
			keys := *n.keys.Load()
			if keys.reloadError != err.Error() {
				n.logger.Warn("the key files have changed and cannot be used; the old keys stay in use", "error", err)
			}
			keys.reloadError = err.Error()
			n.keys.Store(&keys)
		}
		warning := n.keys.Load().formatExpiryWarning()
		if warning != "" && time.Since(lastWarningTime) > expiryWarningInterval {
			lastWarningTime = time.Now()
			n.logger.Warn(warning)
		}
	})
}

func (n *node) reloadKeys() error {
	secrets, err := n.settings.LoadSecrets()
	if err != nil {
		return err
	}
	keys := newActiveKeys(secrets)
	if previous, next := n.keys.Load().fingerprints, keys.fingerprints; !reflect.DeepEqual(previous, next) {
		if err := n.network.SetKeys(newTransportKeys(secrets)); err != nil {
			return err
		}
		// A connection that a removed CA authenticated must not stay open.
		isRemoved := func(ca string) bool { return !slices.Contains(next.TrustedCAs, ca) }
		if slices.ContainsFunc(previous.TrustedCAs, isRemoved) {
			n.network.CloseConnections()
		}
		n.logger.Info("new keys are in use",
			"certificate", next.Certificate, "trusted_cas", next.TrustedCAs, "gossip_keys", next.GossipKeys)
	}
	n.keys.Store(keys)
	return nil
}

// extendStatus adds the node's version, keys and key warnings to status.
func (n *node) extendStatus(status *cluster.NodeStatus) {
	keys := n.keys.Load()
	status.Version, status.Keys = version.String(), &keys.fingerprints
	if warning := keys.formatExpiryWarning(); warning != "" {
		status.Warnings = append(status.Warnings, warning)
	}
	if keys.reloadError != "" {
		warning := "its key files cannot be used, and it would not start again: " + keys.reloadError
		status.Warnings = append(status.Warnings, warning)
	}
}

// formatExpiryWarning returns "" unless the certificate expires within pki.ExpiryWarningPeriod.
func (k *activeKeys) formatExpiryWarning() string {
	expiryTime := time.UnixMilli(k.fingerprints.ExpiresAtMs)
	if time.Until(expiryTime) > pki.ExpiryWarningPeriod {
		return ""
	}
	return fmt.Sprintf(`its certificate is valid only until %s; run "quorumgate rotate certs"`,
		expiryTime.UTC().Format(time.RFC3339))
}

// runPeriodically calls task after each interval until ctx ends.
func runPeriodically(ctx context.Context, interval time.Duration, task func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			task()
		case <-ctx.Done():
			return
		}
	}
}
