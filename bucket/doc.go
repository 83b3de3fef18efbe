// Package bucket implements the arithmetic of a single rate limit. Given a State, a Limit, a time
// and a cost, it computes the next State and a Verdict. The five algorithms differ only in when
// they release spent capacity.
//
// Invariants:
//   - All results are deterministic and use integer arithmetic only.
//   - A State can be copied by value. Copies may share memory, but modifying one never affects
//     another.
//   - Advancing in many steps gives the same State as advancing in one step, so the spacing of
//     requests never affects a balance.
//   - A State stores the spent amount and is never clamped to a capacity, so changing a limit never
//     releases capacity.
//   - All times are cluster time. A fixed window derives its boundaries from the Calendar and Zone
//     of its Limit, and a calendar correction is applied with ChangeLimit.
//   - A time earlier than State.AtMs counts as zero elapsed time.
package bucket
