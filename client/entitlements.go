package client

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/quorumgate/quorumgate/api"
)

// An import waits up to importWaitTimeout for another to end, and retries every importRetryInterval.
const (
	importWaitTimeout   = 2 * time.Minute
	importRetryInterval = 100 * time.Millisecond
)

// Entitle puts a principal, or a whole tenant, on a tier. It needs an admin token.
func (c *Client) Entitle(ctx context.Context, entitlement Entitlement) (Entitlement, error) {
	return invokeJSON[Entitlement](ctx, c, http.MethodPut, api.PathEntitlements, entitlement)
}

// RemoveEntitlement returns a principal to its tenant's tier or, with "" for the
// principal, a tenant to the first. It reports whether it found an entitlement,
// and needs an admin token.
func (c *Client) RemoveEntitlement(ctx context.Context, tenantID, principalID string) (removed bool, err error) {
	path := appendQuery(api.PathEntitlements, map[string]string{"tenant_id": tenantID, "principal_id": principalID})
	response, err := invoke[api.EntitlementRemoved](ctx, c, http.MethodDelete, path, nil)
	return response.Removed, err
}

// Entitlements yields the entitlements of a tenant, or of all tenants if tenantID is empty, in no
// particular order. One may be yielded twice if others are removed meanwhile. It fetches a page at a time,
// stops after an error, and needs a viewer or admin token.
func (c *Client) Entitlements(ctx context.Context, tenantID string) iter.Seq2[Entitlement, error] {
	return listPages(ctx, c, api.PathEntitlements, tenantID, func(page api.EntitlementPage) ([]Entitlement, string) {
		return page.Entitlements, page.Next
	})
}

// ImportEntitlements puts any number of entitlements in force at one moment, and
// leaves the others as they are. After an error none is in force, unless
// [MayHaveCharged] says that all may be. It needs an admin token.
func (c *Client) ImportEntitlements(ctx context.Context, entitlements []Entitlement) error {
	ctx = WithIdempotencyKey(ctx, "")
	path := api.PathImports + "/" + NewRequestID()
	err := c.stageImport(ctx, path, entitlements)
	if unavailable, ok := errors.AsType[*UnavailableError](err); ok {
		unavailable.MayHaveCharged = false
	}
	if err == nil {
		_, err = invoke[api.ImportStep](ctx, c, http.MethodPut, path+api.ImportCommit, nil)
	}
	if err != nil {
		// An abandoned import also expires; aborting it only shortens the next import's wait.
		_, _ = invoke[api.ImportStep](context.WithoutCancel(ctx), c, http.MethodDelete, path, nil)
	}
	return err
}

func (c *Client) stageImport(ctx context.Context, path string, entitlements []Entitlement) error {
	for deadline := time.Now().Add(importWaitTimeout); ; time.Sleep(importRetryInterval) {
		_, err := invoke[api.ImportStep](ctx, c, http.MethodPut, path, nil)
		if err == nil {
			break
		}
		if problem, ok := errors.AsType[*ProblemError](
			err,
		); !ok || problem.Type != api.ProblemImportInProgress ||
			time.Now().After(deadline) {
			return err
		}
	}
	for rows := range slices.Chunk(entitlements, api.MaxImportedRows) {
		if _, err := invokeJSON[api.ImportStep](
			ctx,
			c,
			http.MethodPut,
			path+api.ImportRows,
			api.ImportedRows{Entitlements: rows},
		); err != nil {
			return err
		}
	}
	return nil
}
