package cli_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/tuning"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
)

const tunedPolicy = `version: 1
tiers:
  - {name: free, limits: [{name: base, capacity: 50, refill: 1/24h}]}
  - {name: pro, limits: [{name: base, capacity: 500, refill: 1/24h}]}
`

func TestPolicySimulateAndSuggestUseEvidence(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Start(t, localcluster.Options{Policy: []byte(tunedPolicy)})
	dir, gateway, ctx, directory := cluster.Dir(), cluster.Client(), clustertest.NewContext(t), t.TempDir()
	writeFile := func(name, text string) string {
		requireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600))
		return filepath.Join(directory, name)
	}
	assertMatches := func(output string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(output) {
				t.Errorf("no %s in:\n%s", pattern, output)
			}
		}
	}
	requireSuccess(t, dir, "entitle", "acme", "bob", "pro")
	for _, principal := range []string{"ann", "bob"} {
		reservation, err := gateway.Reserve(ctx,
			client.Request{TenantID: "acme", PrincipalID: principal, CostUnits: 50})
		requireNoError(t, err)
		_, err = reservation.Settle(ctx, 10)
		requireNoError(t, err)
		for range 12 {
			_, err := gateway.Consume(ctx, client.Request{TenantID: "acme", PrincipalID: principal, CostUnits: 10})
			if _, denied := errors.AsType[*client.DeniedError](err); !denied {
				requireNoError(t, err)
			}
		}
	}
	same, changed := writeFile("same.yaml", tunedPolicy), writeFile("changed.yaml",
		strings.NewReplacer("500", "100", "50,", "70,").Replace(tunedPolicy))
	var outcome tuning.Simulation
	waitUntil(t, "the ledger has every decision", func() bool {
		output, err := runCommand(t, dir, "policy", "simulate", same, "--json")
		return err == nil && json.Unmarshal([]byte(output), &outcome) == nil && outcome.Decisions == 26
	})
	if outcome.Identical != 26 || outcome.DeniedBefore != 8 {
		t.Errorf("under the active policy: %+v", outcome)
	}
	assertMatches(requireSuccess(t, dir, "policy", "simulate", changed), `acme +bob +pro +13 +0 +3 +base`,
		`acme +sha256:\w+ +free +13 +8 +2`)
	assertMatches(requireSuccess(t, dir, "policy", "simulate", same, "--since", "1h", "--warm-up", "1m"),
		`Newly denied: 0. Newly admitted: 0`)

	export := filepath.Join(directory, "export.jsonl")
	requireSuccess(t, dir, "evidence", "export", "--output", export)
	namesPath := writeFile("names.csv", "Tenant;Principal;Plan\r\nacme;ann;x\r\n")
	assertMatches(requireSuccess(t, dir, "policy", "simulate", changed, "--export", export, "--names", namesPath),
		`acme +ann +free`)
	assertCommandFails(t, "no decision in that time", dir, "policy", "simulate", same, "--until", "2020-01-01")

	assertMatches(
		requireSuccess(t, dir, "policy", "suggest", "--window", "1h",
			"--spend-ceiling", "free=0.5,pro=20", "--price-per-million", "2", "--backend-capacity", "520"),
		`decisions from \S+Z to \S+Z\. `,
		`headroom \(--policy normal\):`,
		`pro +1 +1 +cost +170 +170`, `capacity: 255, refill: 255/1h`,
		`capacity: 135, refill: 249865/24h`, `capacity: 340, refill: 340/1h`)
	assertCommandFails(t, "needs --backend-capacity", dir, "policy", "suggest", "--policy", "backend")
	output := requireSuccess(t, dir, "policy", "suggest", "--export", export, "--policy", "normal")
	_, suggested, _ := strings.Cut(output, "version: ")
	assertMatches(requireSuccess(t, dir, "policy", "check", writeFile("suggested.yaml", "version: "+suggested)),
		"Version 2 is valid")

	replaceInFile(t, export, `"cost_units":50`, `"cost_units":51`)
	assertCommandFails(t, "was changed", dir, "policy", "simulate", same, "--export", export)
}
