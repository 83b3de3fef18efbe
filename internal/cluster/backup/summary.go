package backup

// Summary holds a backup's metadata and table sizes.
type Summary struct {
	Header
	// AsOfMs is the calendar time of the last entry.
	AsOfMs        int64 `json:"as_of_ms"`
	PolicyVersion int64 `json:"policy_version"`
	Buckets       int   `json:"buckets"`
	Requests      int   `json:"requests"`
	Entitlements  int   `json:"entitlements"`
	APIKeys       int   `json:"api_keys"`
	// Records is the number of ledger records that the state has produced.
	Records   uint64 `json:"records"`
	SizeBytes int64  `json:"size_bytes"`
	SHA256    string `json:"sha256"`
}

// Summary describes the backup.
func (b *Backup) Summary() Summary {
	state, view := b.State.Summary(), b.State.View()
	summary := Summary{
		Header: b.Header, AsOfMs: state.Timestamp.ClusterMs + state.Timestamp.CalendarOffsetMs,
		Buckets: state.Buckets, Requests: state.Requests, Entitlements: state.Entitlements,
		Records: state.Records, SizeBytes: b.SizeBytes, SHA256: b.SHA256.String(),
	}
	for range view.Keys.AscendFrom("") {
		summary.APIKeys++
	}
	if view.Policy != nil {
		summary.PolicyVersion = view.Policy.Version
	}
	return summary
}
