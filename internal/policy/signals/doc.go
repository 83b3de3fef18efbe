// Package signals normalizes what a gateway reports about the source of a request (address, ASN,
// TLS fingerprints, bot score and so on), from either a request body or CDN headers.
//
// Invariants:
//   - A signal that is missing, malformed, stale or untrusted is unknown. It never gets a default
//     value.
//   - A header with more than one value is ignored, because the end client may have set one of
//     them. The exception is the client address, which is a list that is read from the end.
//   - A client address that is present but malformed does not disable any rule.
package signals
