// Package comparison subjects quorumgate and Redis with Sentinel to the same leader failure, and counts the units
// that each admits beyond the limit.
//
// Redis runs with two replicas, three Sentinels, the script and HTTP front end of benchmarks/redisgate, and about the
// fastest failure detection at which Sentinel is stable. Only the primary is killed.
package comparison
