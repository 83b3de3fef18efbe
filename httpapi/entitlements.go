package httpapi

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// maxImportedRowsBytes fits api.MaxImportedRows rows with identifiers of the maximum length.
const maxImportedRowsBytes = 4 << 20

func (s *server) registerEntitlementRoutes(viewer, admin gin.IRoutes) {
	viewer.GET(api.PathEntitlements, adaptJSONHandler(s.listEntitlements))
	admin.PUT(api.PathEntitlements, adaptJSONHandler(s.setEntitlement))
	admin.DELETE(api.PathEntitlements, adaptJSONHandler(s.removeEntitlement))
	const importPath = api.PathImports + "/:id"
	admin.PUT(importPath, s.newImportHandler(fsm.BeginImport))
	admin.PUT(importPath+api.ImportRows, s.newImportHandler(fsm.StageImport))
	admin.PUT(importPath+api.ImportCommit, s.newImportHandler(fsm.CommitImport))
	admin.DELETE(importPath, s.newImportHandler(fsm.AbortImport))
}

// entitlementInput is an api.Entitlement in a request body.
type entitlementInput struct {
	subject
	Tier string `json:"tier"`
}

// parseEntitlement prepends fieldPrefix to the field name in an error.
func parseEntitlement(input entitlementInput, fieldPrefix string) (fsm.Entitlement, error) {
	err := cmp.Or(input.validateSubject(fieldPrefix), validateIdentifier(fieldPrefix+"tier", input.Tier))
	return fsm.Entitlement{TenantID: input.TenantID, PrincipalID: input.principalID(), Tier: input.Tier}, err
}

func convertEntitlement(entitlement fsm.Entitlement) api.Entitlement {
	return api.Entitlement{TenantID: entitlement.TenantID, PrincipalID: entitlement.PrincipalID, Tier: entitlement.Tier}
}

func (s *server) setEntitlement(c *gin.Context) (*api.Entitlement, error) {
	var body entitlementInput
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	entitlement, err := parseEntitlement(body, "")
	if err != nil {
		return nil, err
	}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.SetEntitlement, Entitlement: entitlement})
	if err != nil {
		return nil, err
	}
	response := convertEntitlement(entitlement)
	response.ChangedAtMs = result.DecidedAtMs
	return &response, nil
}

func (s *server) removeEntitlement(c *gin.Context) (*api.EntitlementRemoved, error) {
	query, err := parseIdentifierQuery(c, "tenant_id", "principal_id")
	if err = cmp.Or(err, validateIdentifier("tenant_id", query.Get("tenant_id"))); err != nil {
		return nil, err
	}
	entitlement := fsm.Entitlement{TenantID: query.Get("tenant_id"), PrincipalID: query.Get("principal_id")}
	result, err := s.submitChange(c, fsm.Change{Kind: fsm.RemoveEntitlement, Entitlement: entitlement})
	if err != nil {
		return nil, err
	}
	return &api.EntitlementRemoved{Removed: !result.Receipt.IsZero(), ChangedAtMs: result.DecidedAtMs}, nil
}

func (s *server) listEntitlements(c *gin.Context) (*api.EntitlementPage, error) {
	query, err := parseIdentifierQuery(c, "tenant_id", "from")
	if err != nil {
		return nil, err
	}
	change := fsm.Change{Kind: fsm.ListEntitlements, Entitlement: fsm.Entitlement{TenantID: query.Get("tenant_id")}}
	if from := query.Get("from"); from != "" {
		if change.Cursor, err = strconv.ParseUint(from, 10, 64); err != nil {
			return nil, admission.NewInputError("from must be the next field of an earlier page, not %.64q", from)
		}
	}
	result, err := s.submitChange(c, change)
	if err != nil {
		return nil, err
	}
	var page api.EntitlementPage
	entitlements, cursor := result.Entitlements()
	for _, entitlement := range entitlements {
		page.Entitlements = append(page.Entitlements, convertEntitlement(entitlement))
	}
	if cursor != 0 {
		page.Next = strconv.FormatUint(cursor, 10)
	}
	return &page, nil
}

// newImportHandler returns the handler for the step of an import that kind selects.
func (s *server) newImportHandler(kind fsm.ChangeKind) gin.HandlerFunc {
	return adaptJSONHandler(func(c *gin.Context) (*api.ImportStep, error) {
		change := fsm.Change{Kind: kind, ImportID: c.Param("id")}
		err := validateIdentifier("id", change.ImportID)
		if err == nil && kind == fsm.StageImport {
			change.Entitlements, err = s.readImportedRows(c)
		}
		if err != nil {
			return nil, err
		}
		result, err := s.submitChange(c, change)
		if err != nil {
			return nil, err
		}
		return &api.ImportStep{ChangedAtMs: result.DecidedAtMs}, nil
	})
}

func (s *server) readImportedRows(c *gin.Context) ([]fsm.Entitlement, error) {
	var body struct {
		Entitlements []entitlementInput `json:"entitlements"`
	}
	if err := s.readJSONBody(c, maxImportedRowsBytes, &body); err != nil {
		return nil, err
	}
	if err := validateListLength("entitlements", len(body.Entitlements), fsm.MaxStageBatchSize); err != nil {
		return nil, err
	}
	entitlements := make([]fsm.Entitlement, len(body.Entitlements))
	for i, input := range body.Entitlements {
		var err error
		if entitlements[i], err = parseEntitlement(input, fmt.Sprintf("entitlements/%d/", i)); err != nil {
			return nil, err
		}
	}
	return entitlements, nil
}
