// Package console tests the web console in headless Chromium against a real cluster. Set QUORUMGATE_SCREENSHOTS to a
// directory to save a screenshot of each state.
package console
