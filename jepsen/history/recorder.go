package history

import (
	"fmt"
	"sync"
	"time"
)

// Recorder builds a History. It is safe for concurrent use.
type Recorder struct {
	start time.Time

	mu       sync.Mutex
	history  History
	progress Progress
}

// Progress has the number of verdicts that were not replays, and the latest start time of an attempt that got one.
type Progress struct {
	VerdictCount int
	LastSent     time.Duration
}

// NewRecorder starts the run's clock.
func NewRecorder(seed uint64, policy Policy) *Recorder {
	return &Recorder{start: time.Now(), history: History{Seed: seed, Policy: policy}}
}

// Now returns the time since the run started.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

// Update calls edit with exclusive access to the history.
func (r *Recorder) Update(edit func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.history)
}

// RecordAttempt records an attempt.
func (r *Recorder) RecordAttempt(a Attempt) {
	r.Update(func(h *History) {
		h.Attempts = append(h.Attempts, a)
		if a.Result == Decided && !a.Verdict.Replayed {
			r.progress = Progress{r.progress.VerdictCount + 1, max(r.progress.LastSent, a.Start)}
		}
	})
}

// RecordIncident records an Incident at the current time.
func (r *Recorder) RecordIncident(format string, args ...any) {
	r.Update(func(h *History) {
		h.Incidents = append(h.Incidents, Incident{r.Now(), fmt.Sprintf(format, args...)})
	})
}

// Progress returns the progress so far.
func (r *Recorder) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

// Finish returns the history. Nothing may be recorded afterwards.
func (r *Recorder) Finish() *History {
	r.Update(func(h *History) { h.End = r.Now() })
	return &r.history
}
