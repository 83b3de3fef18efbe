// Package modelapi estimates the cost of a request to a model API, and extracts its model name,
// from its route and body.
//
// Invariants:
//   - If model servers could interpret a body in different ways, the most expensive interpretation
//     is charged. A body that cannot be parsed is rejected.
//   - A cost is from 1 to bucket.MaxUnits. Arithmetic saturates instead of overflowing.
//   - A body is parsed in a single streaming pass.
package modelapi
