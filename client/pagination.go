package client

import (
	"context"
	"iter"
	"net/http"
)

// listPages yields the items of a tenant from every page of a listing, and stops after an error. unpackPage
// returns a page's items and the cursor of the next page, which is empty after the last.
func listPages[Page, Item any](
	ctx context.Context, c *Client, path, tenantID string, unpackPage func(Page) (items []Item, cursor string),
) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for cursor, more := "", true; more; more = cursor != "" {
			query := map[string]string{"tenant_id": tenantID, "from": cursor}
			page, err := invoke[Page](ctx, c, http.MethodGet, appendQuery(path, query), nil)
			if err != nil {
				yield(*new(Item), err)
				return
			}
			var items []Item
			items, cursor = unpackPage(page)
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}
