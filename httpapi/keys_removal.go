package httpapi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func (s *server) revokeKey(c *gin.Context) (*api.Key, error) {
	id := strings.TrimPrefix(c.Param("id"), "/")
	if err := validateIdentifier("id", id); err != nil {
		return nil, err
	}
	viewBefore, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	key := findKeyByID(viewBefore.Keys, id)
	if key == nil {
		return s.replayRevocation(c, id, viewBefore)
	}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.RevokeKey, KeyID: id})
	if err != nil {
		return nil, err
	}
	viewAfter, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	response := convertKey(key)
	if revokedKey := findKeyByID(viewAfter.Keys, id); revokedKey != nil {
		response = convertKey(revokedKey)
	} else if response.RevokedAtMs == 0 {
		// A concurrent purge has deleted the key.
		response.RevokedAtMs = result.DecidedAtMs + viewAfter.CalendarOffsetMs
	}
	return &response, nil
}

// replayRevocation handles an id that matches no key. If the request repeats a revocation
// whose key has since been purged, the response has only the id and the revocation time.
func (s *server) replayRevocation(c *gin.Context, id string, view *fsm.View) (*api.Key, error) {
	// id may be a secret that was sent by mistake, so the message omits it and a recognizable one is not proposed.
	notFoundErr := newHTTPError(classNotFound, "there is no key with that id")
	if c.GetHeader(api.HeaderIdempotencyKey) == "" || strings.HasPrefix(id, api.KeySecretPrefix) {
		return nil, notFoundErr
	}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.RevokeKey, KeyID: id})
	if httpErr, ok := errors.AsType[*httpError](err); ok && httpErr.class == classChangeRejected {
		return nil, notFoundErr
	}
	if err != nil {
		return nil, err
	}
	return &api.Key{ID: id, RevokedAtMs: result.DecidedAtMs + view.CalendarOffsetMs}, nil
}

func (s *server) revokeKeys(c *gin.Context) (*api.KeysRevoked, error) {
	var body api.KeyIDs
	if err := s.readJSONBody(c, api.MaxNewKeysBytes, &body); err != nil {
		return nil, err
	}
	if err := validateListLength("ids", len(body.IDs), fsm.MaxRevokeBatchSize); err != nil {
		return nil, err
	}
	for i, id := range body.IDs {
		if err := validateIdentifier(fmt.Sprint("ids/", i), id); err != nil {
			return nil, err
		}
	}
	result, err := s.submitChangeAtLevel(c, fsm.Change{Kind: fsm.RevokeKeys, KeyIDs: body.IDs}, "batch revocation")
	if err != nil {
		return nil, err
	}
	report, _ := result.KeyReport()
	response := &api.KeysRevoked{
		Revoked: report.ChangedCount, AlreadyRevoked: report.AlreadyRevokedCount, ChangedAtMs: result.DecidedAtMs,
	}
	if response.Revoked+response.AlreadyRevoked == len(body.IDs) {
		return response, nil
	}
	// The stored result has only counts, which keeps its size fixed, so the unknown ids are looked up.
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	for i, id := range body.IDs {
		if key := findKeyByID(view.Keys, id); key == nil || key.RevokedAtMs == 0 {
			response.UnknownIndexes = append(response.UnknownIndexes, i)
		}
	}
	return response, nil
}

func (s *server) purgeKeys(c *gin.Context) (*api.KeysPurged, error) {
	var body struct {
		// TenantID is a pointer, so that an empty tenant_id is rejected instead of selecting all tenants.
		TenantID *string `json:"tenant_id"`
		MinAgeMs int64   `json:"min_age_ms"`
		From     string  `json:"from"`
	}
	err := s.readJSONBody(c, maxAdminBodyBytes, &body)
	purge := fsm.KeyPurge{MinAgeMs: body.MinAgeMs, FromID: body.From}
	if err == nil && body.TenantID != nil {
		purge.TenantID, err = *body.TenantID, validateIdentifier("tenant_id", *body.TenantID)
	}
	if err == nil && body.From != "" {
		err = validateIdentifier("from", body.From)
	}
	if err != nil {
		return nil, err
	}
	if body.MinAgeMs < 0 {
		return nil, admission.NewInputError("min_age_ms is %d, and must be at least 0", body.MinAgeMs)
	}
	result, err := s.submitChangeAtLevel(c, fsm.Change{Kind: fsm.PurgeKeys, Purge: purge}, "purging keys")
	if err != nil {
		return nil, err
	}
	report, _ := result.KeyReport()
	return &api.KeysPurged{Purged: report.ChangedCount, Next: report.NextID, ChangedAtMs: result.DecidedAtMs}, nil
}
