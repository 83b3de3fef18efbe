// Package netns wraps netns.sh, which drops real packets between network namespaces. All logic is in the script, so
// that the same faults can be injected from a shell.
//
// The host's own namespace is never modified. Clients of the nodes run in the hub namespace.
package netns
