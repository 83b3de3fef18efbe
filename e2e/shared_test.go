package e2e

import "testing"

func TestHealthyCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, buildPolicy(1, ""), longTimeoutFlags...)
	for name, test := range map[string]func(*testing.T, *cluster){
		"bad requests":          testBadRequests,
		"bad admin calls":       testBadAdminCalls,
		"oversized bodies":      testOversizedBodies,
		"slow senders":          testSlowSenders,
		"roles":                 testRoles,
		"batches":               testBatches,
		"headers":               testHeaders,
		"idempotency":           testIdempotency,
		"shared limit":          testDenialDoesNotChargeSharedLimit,
		"race":                  testParallelCallsNeverOverspend,
		"entitlements":          testEntitlementsApplyImmediately,
		"key commands":          testKeyCommands,
		"key import":            testKeyImport,
		"key import in parts":   testKeyImportInParts,
		"key pages":             testKeyPages,
		"callers in the manual": testDocumentedClientExamples,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
