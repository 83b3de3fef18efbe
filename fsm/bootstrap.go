package fsm

import (
	"crypto/ed25519"
	"fmt"
)

// bootstrap sets the initial signing keys and tokens. It has no effect once they are set.
func (s *State) bootstrap(change *Change, record *Record) {
	if len(s.view.PolicyKeys) > 0 {
		return
	}
	record.Change.Text = fmt.Sprintf("%x", change.PolicyKeys)
	for i := range change.Tokens {
		record.Change.Text += "; " + change.Tokens[i].describe()
	}
	s.emitRecord(record)
	s.publishView(true, func(v *View) { v.PolicyKeys, v.Tokens = change.PolicyKeys, NewTokenSet(change.Tokens) })
}

// InitializeRestoredCluster prepares a state that was restored from a backup for use by a new
// cluster. It records the restore, replaces the signing keys and sets tokens by name, so that a
// restore requires none of the old cluster's secrets. It is deliberately not reachable through a
// log entry.
func (s *State) InitializeRestoredCluster(
	keys []ed25519.PublicKey,
	tokens []Token,
	description string,
	onRecord func(*Record),
) error {
	s.onRecord = onRecord
	s.emitRecord(&Record{Change: &ChangeRecord{Kind: RecordRestore, Text: description}})
	s.emitRecord(&Record{Change: &ChangeRecord{Kind: RotatePolicyKeys, Text: fmt.Sprintf("%x", keys)}})
	s.publishView(true, func(v *View) { v.PolicyKeys, v.KeyGeneration = keys, v.KeyGeneration+1 })
	return s.setTokens(tokens, &Record{Change: &ChangeRecord{Kind: SetTokens}})
}
