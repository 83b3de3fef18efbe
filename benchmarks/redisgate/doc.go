// Package redisgate is the rate limiter that quorumgate is compared with: a token
// bucket in a Redis script, behind an HTTP front with quorumgate's paths and JSON.
//
// It is the fastest conventional implementation of that design. Where it does less than quorumgate (no
// tiers, receipts, rate-limit headers or check of a reused id), the difference favors it. The product's
// binary never imports it.
package redisgate
