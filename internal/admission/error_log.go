package admission

import (
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
)

// maxShedRecordsPerSecond bounds the shed requests that get an individual record, which
// costs almost as much as a decision. The rest are only counted.
const maxShedRecordsPerSecond = 2000

// ErrorLog stores the ERROR outcomes on the local node, since they cannot be replicated.
type ErrorLog interface {
	RecordErrors(count int, nextRecord func() ledger.ErrorRecord)
	CountDroppedErrors(count int)
}

func (c *Controller) logUnavailableErrors(decisions []Decision) {
	errorCount, shedCount := 0, 0
	for i := range decisions {
		if decisions[i].isUnavailable() {
			errorCount++
		}
		if decisions[i].Err == ErrOverloaded {
			shedCount++
		}
	}
	switch {
	case errorCount == 0:
	case shedCount == errorCount && !c.shedRecordLimiter.AllowN(time.Now(), shedCount):
		c.options.ErrorLog.CountDroppedErrors(shedCount)
	default:
		c.options.ErrorLog.RecordErrors(errorCount, c.newErrorRecordIterator(decisions))
	}
}

// newErrorRecordIterator returns a function that returns the record of the next ERROR in decisions.
func (c *Controller) newErrorRecordIterator(decisions []Decision) func() ledger.ErrorRecord {
	var policySHA256 fsm.Digest
	if policy := c.options.Cluster.View().Policy; policy != nil {
		policySHA256 = policy.SHA256
	}
	var builder commandBuilder
	return func() ledger.ErrorRecord {
		for !decisions[0].isUnavailable() {
			decisions = decisions[1:]
		}
		request, err, command := &decisions[0].Request, decisions[0].Err, &builder.command
		decisions = decisions[1:]
		if request.TenantID != "" {
			builder.copyRequestFields(request)
		} else {
			// The request failed before its caller was identified.
			builder = commandBuilder{command: fsm.Request{ID: computeOptionalDigest(request.RequestID)}}
		}
		return ledger.ErrorRecord{
			Tenant: command.Tenant, Principal: command.Principal, Scope: command.Scope, ID: command.ID,
			Policy: policySHA256, Type: err.Code.RecordType(), MayHaveCharged: err.MayHaveCharged,
		}
	}
}
