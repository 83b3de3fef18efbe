package export

import (
	"testing"

	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// FuzzParse checks that Parse accepts a line only if it is equivalent to the rendering of a record with a
// valid receipt.
func FuzzParse(f *testing.F) {
	records := ledgertest.GenerateRecords(1, 100)
	for i := range records {
		line := string(appendRecord(nil, selectLineKind(&records[i]), &records[i]))
		f.Add(line)
		f.Add(line[:len(line)*i/len(records)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		var line Line
		if err := new(Parser).Parse(text, &line); err == nil && line.Trailer == nil && line.Error == nil {
			if line.Record.ComputeReceipt() != line.Record.Receipt ||
				compareMembers(text, appendRecord(nil, line.Kind, &line.Record)) != nil {
				t.Errorf("accepted %s", text)
			}
		}
	})
}
