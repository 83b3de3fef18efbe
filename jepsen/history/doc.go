// Package history defines the record of one run: requests and responses, configuration changes, injected faults and
// node status reports.
//
// A History contains only observations, and is the only input of a checker. Times are read from the harness's
// monotonic clock and are relative to the start of the run. Fields whose names end in Ms are in cluster time. The
// field names are the JSON keys of history.json.
package history
