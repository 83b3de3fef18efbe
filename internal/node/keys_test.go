package node

import (
	"strings"
	"testing"
	"time"

	"github.com/quorumgate/quorumgate/internal/cluster"
)

func TestStatusWarnsNinetyDaysBeforeCertificateExpiry(t *testing.T) {
	for dayCount, expected := range map[int]bool{91: false, 89: true, -1: true} {
		n, expiryTime := &node{}, time.Now().AddDate(0, 0, dayCount)
		n.keys.Store(&activeKeys{fingerprints: cluster.NodeKeys{ExpiresAtMs: expiryTime.UnixMilli()}})
		var status cluster.NodeStatus
		n.extendStatus(&status)
		if strings.Contains(strings.Join(status.Warnings, ""), "rotate certs") != expected {
			t.Errorf("expiry in %d days: expected a warning: %v, actual %q", dayCount, expected, status.Warnings)
		}
	}
}
