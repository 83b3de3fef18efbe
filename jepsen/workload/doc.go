// Package workload simulates the gateways and the operator of one run, and records every request and response.
//
// It uses net/http directly, because the Go client's retries would hide attempts from the history. The seed
// determines its random choices, but not their timing.
package workload
