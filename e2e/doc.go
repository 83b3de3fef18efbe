// Package e2e tests the built binary, as a cluster of three processes, through its HTTP API and its commands. It
// contains only tests.
//
// Tests that change neither the policy nor the nodes share one cluster, and each uses its own tenants. Every response
// is validated against the OpenAPI document that the cluster serves.
package e2e
