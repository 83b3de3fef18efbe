package cli

import (
	"slices"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/config"
)

// Package config does not import package api, so it has its own list of roles.
func TestSettingsAcceptSameTokenRolesAsAPI(t *testing.T) {
	if !slices.Equal(config.TokenRoles, api.TokenRoles) {
		t.Errorf("config.TokenRoles is %v, expected %v", config.TokenRoles, api.TokenRoles)
	}
}
