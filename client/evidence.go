package client

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
)

// evidenceTimeout bounds a node's search of its ledger.
const evidenceTimeout = 20 * time.Second

// The evidence API's types.
type (
	// EvidenceQuery selects a page of a node's ledger or of its ERROR log.
	EvidenceQuery = api.EvidenceQuery
	// EvidenceFilter selects records.
	EvidenceFilter = api.EvidenceFilter
	// Record is a decision, a change or an ERROR response.
	Record = api.Record
)

// Ledger is one node's evidence. Its calls need an admin token, and are made once,
// to that node alone. They check no signature: `quorumgate evidence verify` does.
type Ledger struct {
	client *Client
	node   int
}

// Ledgers returns the evidence of each endpoint, in order.
func (c *Client) Ledgers() []*Ledger {
	ledgers := make([]*Ledger, len(c.nodes.urls))
	for node := range ledgers {
		ledgers[node] = &Ledger{client: c, node: node}
	}
	return ledgers
}

// URL is the node's endpoint.
func (l *Ledger) URL() string { return l.client.nodes.urls[l.node] }

// Status returns the range of the ledger and its gaps.
func (l *Ledger) Status(ctx context.Context) (api.Evidence, error) {
	return getEvidence[api.Evidence](ctx, l, api.PathEvidence)
}

// Build describes the program that the node runs.
func (l *Ledger) Build(ctx context.Context) (api.Build, error) {
	return getEvidence[api.Build](ctx, l, api.PathEvidenceBuild)
}

// Prove returns the inclusion proof of the record at a position.
func (l *Ledger) Prove(ctx context.Context, position uint64) (api.Proof, error) {
	return getEvidence[api.Proof](ctx, l, fmt.Sprintf("%s/%d", api.PathEvidenceProofs, position))
}

// NoteFollower registers the first position that an archive has not copied, so that the node's status
// warns before that position is pruned.
func (l *Ledger) NoteFollower(ctx context.Context, name string, position uint64) error {
	_, err := l.sendRequest(ctx, http.MethodPut, buildFollowerPath(name), fmt.Appendf(nil, `{"position":%d}`, position))
	return err
}

// ForgetFollower removes what NoteFollower registered.
func (l *Ledger) ForgetFollower(ctx context.Context, name string) error {
	_, err := l.sendRequest(ctx, http.MethodDelete, buildFollowerPath(name), nil)
	return err
}

func buildFollowerPath(name string) string {
	return api.PathEvidenceFollowers + "/" + url.PathEscape(name)
}

// Page is a piece of an export.
type Page struct {
	// Text is JSON Lines, of which the last is Seal.
	Text []byte
	Seal api.PageTrailer
}

// Page returns the first page that matches a query. The next begins at Seal.To.
func (l *Ledger) Page(ctx context.Context, query EvidenceQuery) (Page, error) {
	body, err := json.Marshal(query)
	if err != nil {
		return Page{}, newBadInputError(err.Error())
	}
	text, err := l.sendRequest(ctx, http.MethodPost, api.PathEvidencePages, body)
	if err != nil {
		return Page{}, err
	}
	page := Page{Text: text}
	lastLine := text[bytes.LastIndexByte(bytes.TrimSpace(text), '\n')+1:]
	if json.Unmarshal(lastLine, &page.Seal) != nil || page.Seal.Kind != api.KindTrailer {
		return Page{}, &UnavailableError{Err: newInvalidResponseFailure(http.StatusOK).err}
	}
	return page, nil
}

// Records yields, in order, the node's records that match the query. It skips positions that are pruned or
// missing.
func (l *Ledger) Records(ctx context.Context, query EvidenceQuery) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for query := query; ; {
			page, err := l.Page(ctx, query)
			if err != nil {
				yield(Record{}, err)
				return
			}
			for line := range bytes.Lines(page.Text) {
				var record Record
				err := json.Unmarshal(line, &record)
				if isRecord := record.Kind != api.KindTrailer &&
					record.Kind != api.KindPolicy; isRecord && !yield(record, err) ||
					err != nil {
					return
				}
			}
			if page.Seal.Last || page.Seal.To == query.From {
				return
			}
			query.From = page.Seal.To
		}
	}
}

func getEvidence[Out any](ctx context.Context, l *Ledger, path string) (out Out, err error) {
	body, err := l.sendRequest(ctx, http.MethodGet, path, nil)
	if err == nil && json.Unmarshal(body, &out) != nil {
		err = &UnavailableError{Err: newInvalidResponseFailure(http.StatusOK).err}
	}
	return out, err
}

func (l *Ledger) sendRequest(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	if l.client.lifetime.Err() != nil {
		return nil, &UnavailableError{Err: ErrClosed}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, evidenceTimeout, errAttemptTimeout)
	defer cancel()
	defer context.AfterFunc(l.client.lifetime, cancel)()
	response, failure := l.client.roundTrip(
		ctx,
		l.node,
		httpRequest{method: method, path: path, body: body},
		new(bytes.Buffer),
	)
	if failure == nil && response.status >= http.StatusMultipleChoices {
		failure = response.parseFailure()
	}
	switch {
	case failure == nil:
		return response.body, nil
	case failure.clientError:
		return nil, failure.err
	}
	return nil, &UnavailableError{Err: failure.err}
}
