// Package model specifies the verdicts that a single sequential rate limiter may return.
//
// It is written from the documented behavior and shares no code with the product. The product stores a remainder per
// bucket. The model instead counts in quanta, a unit so small that every refill rate is a whole number of quanta per
// millisecond.
//
// A bucket is a lower and an upper bound on the spent amount. The bounds are equal, and the model is exact, until an
// event that callers cannot fully observe: a limit change, which may round off a fraction of a milliunit, or an
// operation with an unknown timestamp. Each later verdict narrows the bounds again.
//
// Tenant is immutable: its exported methods return a new value. Customer is a simpler model, for one constant limit
// of any algorithm whose verdicts are all known.
package model
