package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

const (
	// MaxPageLines is the maximum number of lines before a page's trailer: at worst, one policy line for each
	// record.
	MaxPageLines   = 2 * maxPageRecords
	maxPageRecords = 2048
	// A page ends after the record that exceeds maxPageBytes, or after the segment during which searchTimeout
	// expires.
	maxPageBytes  = 4 << 20
	searchTimeout = 500 * time.Millisecond
)

// ErrInvalidQuery is wrapped by the error for a query with an invalid field.
var ErrInvalidQuery = errors.New("bad query")

// pageBuilder builds one page.
type pageBuilder struct {
	ledger    *ledger.Ledger
	filter    ledger.Filter
	statement Statement
	trailer   api.PageTrailer
	index     PageIndex
	text      []byte
}

// AppendPage appends to buf the page of l that query requests.
func AppendPage(ctx context.Context, buf []byte, l *ledger.Ledger, query api.EvidenceQuery) ([]byte, error) {
	query.Log = cmp.Or(query.Log, api.LogLedger)
	filter, err := parseFilter(&query.Filter)
	if err != nil {
		return nil, err
	}
	if query.Limit < 0 {
		return nil, fmt.Errorf("%w: limit is %d, and cannot be negative", ErrInvalidQuery, query.Limit)
	}
	b := pageBuilder{
		ledger:    l,
		filter:    filter,
		text:      buf,
		statement: Statement{Origin: l.Origin(), Node: l.Node(), AtMs: time.Now().UnixMilli(), Query: query},
	}
	var size uint64
	var read func(ctx context.Context, from, to uint64) error
	switch query.Log {
	case api.LogLedger:
		size, read = l.Size(), b.readLedger
	case api.LogErrors:
		size, read = l.FlushErrors(), b.readErrors
	default:
		return nil, fmt.Errorf("%w: log must be %q or %q", ErrInvalidQuery, api.LogLedger, api.LogErrors)
	}
	to := max(query.From, min(size, cmp.Or(query.To, math.MaxUint64)))
	b.trailer = api.PageTrailer{Kind: api.KindTrailer, From: to, To: to}
	if err := read(ctx, query.From, to); err != nil {
		return nil, err
	}
	b.trailer.Last = b.trailer.To >= cmp.Or(query.To, size)
	return b.appendTrailer()
}

func parseFilter(input *api.EvidenceFilter) (filter ledger.Filter, err error) {
	parse := func(name, text string) fsm.Digest {
		digest, ok := fsm.ParseDigest(text)
		if text != "" && (!ok || digest.IsZero()) {
			err = fmt.Errorf("%w: filter.%s must be a SHA-256 digest in 64 hex digits", ErrInvalidQuery, name)
		}
		return digest
	}
	filter = ledger.Filter{
		SinceMs:   input.SinceMs,
		UntilMs:   input.UntilMs,
		Tenant:    parse("tenant_id_sha256", input.TenantIDSHA256),
		Principal: parse("principal_id_sha256", input.PrincipalIDSHA256),
		ID:        parse("request_id_sha256", input.RequestIDSHA256),
		Receipt:   parse("receipt_sha256", input.ReceiptSHA256),
	}
	return filter, err
}

func (b *pageBuilder) hasCapacity() bool {
	recordCount := len(b.index.Entries) - len(b.trailer.Policies)
	recordLimit := min(maxPageRecords, cmp.Or(b.statement.Query.Limit, maxPageRecords))
	return recordCount < recordLimit && len(b.text) < maxPageBytes
}

func (b *pageBuilder) addRecord(kind string, record *fsm.Record) {
	b.text = append(appendRecord(b.text, kind, record), '\n')
	b.index.Add(record.Number, &record.Receipt)
}

// readLedger appends the matching records in positions [from, to). Each decision is preceded by a copy of its
// policy record, unless the reader already has that policy.
func (b *pageBuilder) readLedger(ctx context.Context, from, to uint64) error {
	knownPolicies := slices.Clone(b.statement.Query.KnownPolicies)
	visit := func(record, policy *fsm.Record) bool {
		if record.Change != nil {
			b.addRecord(api.KindChange, record)
			if record.Change.Kind == fsm.SetPolicy {
				knownPolicies = append(knownPolicies, record.Number)
			}
			return b.hasCapacity()
		}
		if policy != nil && !slices.Contains(knownPolicies, policy.Number) {
			knownPolicies = append(knownPolicies, policy.Number)
			b.trailer.Policies = append(b.trailer.Policies, policy.Number)
			b.addRecord(api.KindPolicy, policy)
		}
		b.addRecord(selectLineKind(record), record)
		return b.hasCapacity()
	}
	result, err := b.ledger.Read(ctx, ledger.ReadRequest{
		From: from, To: to, Filter: b.filter, Visit: visit, Deadline: time.Now().Add(searchTimeout),
	})
	if err == nil {
		b.trailer.From, b.trailer.To = result.StartFrontier.End-result.SkippedCount, result.EndFrontier.End
		if result.SkippedCount > 0 {
			b.trailer.FrontierSize = result.StartFrontier.End
		}
		b.trailer.PrunedDenials = result.Pruned.Count
		b.statement.PrunedFromMs, b.statement.PrunedToMs = result.Pruned.OldestMs, result.Pruned.NewestMs
		b.trailer.Frontier = formatDigests(result.StartFrontier.Hashes)
		b.trailer.Omitted = formatDigests(result.OmittedHashes)
		b.trailer.Checkpoint, err = b.ledger.SignCheckpoint(result.EndFrontier)
	}
	if b.trailer.From > from {
		b.statement.OldestAtMs = cmp.Or(b.ledger.Status().OldestAtMs, b.statement.AtMs)
	}
	if errors.Is(err, ledger.ErrNotStored) {
		return nil
	}
	return err
}

func (b *pageBuilder) readErrors(_ context.Context, from, to uint64) (err error) {
	b.trailer.From, b.trailer.To, err = b.ledger.ReadErrors(from, to, func(e *ledger.ErrorEntry) bool {
		if b.filter.MatchesError(e) {
			b.text = append(appendError(b.text, e), '\n')
			b.index.Add(e.Sequence, &e.Receipt)
		}
		return b.hasCapacity()
	})
	return err
}

// appendTrailer signs the page's statement, and returns the page with its trailer line appended.
func (b *pageBuilder) appendTrailer() ([]byte, error) {
	s := &b.statement
	s.From, s.To, s.Last, s.Policies = b.trailer.From, b.trailer.To, b.trailer.Last, b.trailer.Policies
	s.PrunedDenials, s.FrontierSize = b.trailer.PrunedDenials, b.trailer.FrontierSize
	s.Index, s.ReceiptsSHA256 = b.index.encodeEntries(), b.index.HashReceipts()
	statement, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	if b.trailer.Statement, err = b.ledger.SignNote(statementTitle + "\n" + string(statement) + "\n"); err != nil {
		return nil, err
	}
	trailerJSON, err := json.Marshal(&b.trailer)
	return append(append(b.text, trailerJSON...), '\n'), err
}

func formatDigests(digests []fsm.Digest) (texts []string) {
	for _, digest := range digests {
		texts = append(texts, digest.String())
	}
	return texts
}
