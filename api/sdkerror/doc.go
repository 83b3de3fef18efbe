// Package sdkerror builds the error responses for end clients, in the format that the OpenAI and
// Anthropic SDKs display and use for retries. The forward-auth endpoint and the client's middleware
// share it.
//
// Invariants:
//   - Only NewRateLimited has the status 429.
//   - No message names a limit or a rule of the policy.
//   - The message of an outage omits its cause, which may name nodes.
package sdkerror
