package audit

import (
	"bytes"
	"context"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// ExportLedger is like Export, but reads source, a ledger opened in this process. It does not use e.Ledgers.
func (e *Exporter) ExportLedger(ctx context.Context, w io.Writer, source *ledger.Ledger) error {
	e.cursor, e.isIncomplete = Cursor{}, false
	fetchPage := func(ctx context.Context, query api.EvidenceQuery) (result client.Page, err error) {
		if result.Text, err = export.AppendPage(ctx, nil, source, query); err != nil {
			return result, err
		}
		trailerLine := result.Text[bytes.LastIndexByte(bytes.TrimSpace(result.Text), '\n')+1:]
		err = json.Unmarshal(trailerLine, &result.Seal)
		return result, err
	}
	writePage := func(text []byte) error {
		_, err := w.Write(text)
		return err
	}
	// Report a leading gap here, because the first page would describe it as pruned.
	for _, gap := range source.Status().Gaps {
		if gap.To == source.Status().OldestPosition {
			e.isIncomplete = true
			e.warn("records %d to %d are missing: the node does not store them", gap.From, gap.To-1)
		}
	}
	query := api.EvidenceQuery{
		Log: api.LogLedger, To: source.Size(), Filter: e.Filter,
		ErrorLogs: []string{source.Node()}, MissingErrorLogs: []string{"Each node other than " + source.Node()},
	}
	if err := e.copyLog(ctx, api.LogLedger, query, fetchPage, writePage); err != nil {
		return err
	}
	query = api.EvidenceQuery{Log: api.LogErrors, To: source.FlushErrors(), Filter: e.Filter}
	if err := e.copyLog(ctx, formatLogName(api.LogErrors, source.Node()), query, fetchPage, writePage); err != nil {
		return err
	}
	if e.isIncomplete {
		return ErrIncomplete
	}
	return nil
}
