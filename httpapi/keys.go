package httpapi

import (
	"cmp"
	"encoding/hex"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func (s *server) registerKeyRoutes(admin gin.IRoutes) {
	admin.PUT(api.PathKeys, adaptJSONHandler(s.addKeys))
	admin.GET(api.PathKeys, adaptJSONHandler(s.listKeys))
	admin.POST(api.PathKeysRevoke, adaptJSONHandler(s.revokeKeys))
	admin.POST(api.PathKeysPurge, adaptJSONHandler(s.purgeKeys))
	// An imported id may contain a slash.
	admin.DELETE(api.PathKeys+"/*id", adaptJSONHandler(s.revokeKey))
}

func (s *server) addKeys(c *gin.Context) (*api.KeysAdded, error) {
	var body api.NewKeys
	if err := s.readJSONBody(c, api.MaxNewKeysBytes, &body); err != nil {
		return nil, err
	}
	keys, err := parseNewKeys(body.Keys)
	if err != nil {
		return nil, err
	}
	viewBefore, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.AddKeys, Keys: keys})
	if err != nil {
		return nil, err
	}
	var counts api.KeysAdded
	if report, hasReport := result.KeyReport(); hasReport {
		counts.Added, counts.Revoked = report.ChangedCount, report.AlreadyRevokedCount
		counts.Present = len(keys) - counts.Added - counts.Revoked
	} else {
		counts = countAddedKeys(keys, viewBefore.Keys)
	}
	counts.ChangedAtMs = result.DecidedAtMs
	return &counts, nil
}

func parseNewKeys(inputs []api.NewKey) ([]fsm.APIKey, error) {
	if err := validateListLength("keys", len(inputs), api.MaxNewKeys); err != nil {
		return nil, err
	}
	keys := make([]fsm.APIKey, len(inputs))
	for i, input := range inputs {
		err := cmp.Or(validateIdentifier("id", input.ID), validateIdentifier("tenant_id", input.TenantID),
			validateIdentifier("principal_id", input.PrincipalID))
		if err != nil {
			return nil, admission.NewInputError("keys/%d/%v", i, err)
		}
		digest, err := hex.DecodeString(input.SecretSHA256)
		if err != nil || len(digest) != len(fsm.Digest{}) {
			return nil, admission.NewInputError("keys/%d/secret_sha256 must be 64 hex digits", i)
		}
		keys[i] = fsm.APIKey{
			ID: input.ID, SecretSHA256: fsm.Digest(digest), TenantID: input.TenantID, PrincipalID: input.PrincipalID,
		}
	}
	return keys, nil
}

// countAddedKeys is for a cluster at fsm.InitialLevel, whose results have no KeyReport.
// The cluster has accepted keys, so equal ids denote the same key.
func countAddedKeys(keys []fsm.APIKey, keysBefore fsm.KeySet) (counts api.KeysAdded) {
	seenIDs := make(map[string]bool, len(keys))
	for _, key := range keys {
		switch stored := findKeyByID(keysBefore, key.ID); {
		case stored != nil && stored.RevokedAtMs != 0:
			counts.Revoked++
		case stored != nil || seenIDs[key.ID]:
			counts.Present++
		default:
			counts.Added++
		}
		seenIDs[key.ID] = true
	}
	return counts
}

func findKeyByID(keys fsm.KeySet, id string) *fsm.APIKey {
	for key := range keys.AscendFrom(id) {
		if key.ID == id {
			return key
		}
		break
	}
	return nil
}

func convertKey(key *fsm.APIKey) api.Key {
	return api.Key{
		ID: key.ID, TenantID: key.TenantID, PrincipalID: key.PrincipalID,
		CreatedAtMs: key.CreatedAtMs, RevokedAtMs: key.RevokedAtMs,
	}
}

func (s *server) listKeys(c *gin.Context) (*api.KeyPage, error) {
	query, err := parseQuery(c, "tenant_id", "from", "limit")
	tenantID, limit := query.Get("tenant_id"), api.MaxKeysPerPage
	if err == nil && query.Has("tenant_id") {
		err = validateIdentifier("tenant_id", tenantID)
	}
	if err == nil && query.Has("limit") {
		limit, err = parseBoundedInt("limit", query.Get("limit"), api.MaxKeysPerPage)
	}
	if err != nil {
		return nil, err
	}
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	var page api.KeyPage
	for key := range view.Keys.AscendFrom(query.Get("from")) {
		if tenantID != "" && key.TenantID != tenantID {
			continue
		}
		if len(page.Keys) == limit {
			page.Next = key.ID
			break
		}
		page.Keys = append(page.Keys, convertKey(key))
	}
	return &page, nil
}
