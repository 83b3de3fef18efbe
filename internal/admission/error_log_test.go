package admission

import (
	"log/slog"
	"testing"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// countingErrorLog is an ErrorLog, and a Cluster that implements only View.
type countingErrorLog struct {
	Cluster
	recordedCount, droppedCount int
}

func (*countingErrorLog) View() *fsm.View { return &fsm.View{} }

func (l *countingErrorLog) RecordErrors(count int, _ func() ledger.ErrorRecord) {
	l.recordedCount += count
}

func (l *countingErrorLog) CountDroppedErrors(count int) { l.droppedCount += count }

func TestEveryShedRequestIsRecordedOrCounted(t *testing.T) {
	var log countingErrorLog
	controller := New(Options{Cluster: &log, ErrorLog: &log, Logger: slog.New(slog.DiscardHandler)})
	defer controller.Close()
	controller.shedRecordLimiter.SetLimit(0)
	flood := newDecisions("acme", principalThreshold+2*maxShedRecordsPerSecond, 1, 1)
	shed := flood[countAdmitted(&controller.shedder, flood):]
	controller.logUnavailableErrors(shed[:maxShedRecordsPerSecond])
	controller.logUnavailableErrors(shed[maxShedRecordsPerSecond:])
	if log.recordedCount != maxShedRecordsPerSecond || log.droppedCount != maxShedRecordsPerSecond {
		t.Errorf("actual %d recorded and %d dropped, expected %d of each",
			log.recordedCount, log.droppedCount, maxShedRecordsPerSecond)
	}
}
