package runbook

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/localcluster"
	"github.com/quorumgate/quorumgate/internal/localcluster/clustertest"
	"github.com/quorumgate/quorumgate/internal/provision"
)

// deployArchive creates a cluster directory for the single node that wrote an archive. The archive contains no keys
// or certificates, because they would expire.
func deployArchive(t *testing.T, dir string, expected archiveContents) *deployment {
	s := newDeployment(t)
	spec, err := provision.ParseNodeSpec(reserveNodeFlags(t, "n1")[1])
	requireNoError(t, err)
	requireNoError(
		t,
		provision.InitClusterDirectory(
			provision.InitOptions{Dir: s.dir, ID: expected.ClusterID, Nodes: []provision.NodeSpec{spec}},
		),
	)
	requireNoError(t, os.Rename(filepath.Join(dir, "data"), s.path("n1", "data")))
	for _, role := range []string{api.TokenAdmin, api.TokenGateway} {
		requireNoError(t, os.WriteFile(s.path(role+".token"), []byte(archiveToken(role)), 0o600))
	}
	return s
}

func TestStoredData(t *testing.T) {
	t.Parallel()
	for _, archive := range []string{basicArchivePath, fullArchivePath} {
		dir, expected := unpackArchive(t, archive)
		s := deployArchive(t, dir, expected)
		recovered := filepath.Join(dir, "recovered.backup")
		s.runCommand("backup", "recover", recovered, "--config", s.path("n1", "config.yaml"))
		// A node that opens its data directory advances cluster time by the downtime, which refills buckets and
		// expires ids. A restore does not, so balances and ids are compared after a restore.
		for _, file := range []string{recovered, filepath.Join(dir, backupFile)} {
			restored := restoreCluster(t, file, "n1")
			checkConfiguration(restored, expected)
			checkSpending(restored, expected)
			if archive == fullArchivePath {
				checkExchanges(restored, dir)
			}
		}

		s.startCluster(localcluster.Options{ServeFlags: []string{"--evidence-max-age", "36500d"}})
		actual := listReceipts(t, s.AdminClient())
		if len(actual) < len(expected.Receipts) ||
			!reflect.DeepEqual(actual[:len(expected.Receipts)], expected.Receipts) {
			t.Errorf("the ledger holds %d records that do not start with the %d stored",
				len(actual), len(expected.Receipts))
		}
		if report, _ := s.verifyEvidence(); !report.Contiguous || report.Positions.From != 0 {
			t.Errorf("the evidence is incomplete: %+v", report)
		}
		checkConfiguration(s, expected)
	}
}

func checkConfiguration(s *deployment, expected archiveContents) {
	t := s.t
	if actual := listKeys(t, s.AdminClient()); !reflect.DeepEqual(actual, expected.Keys) {
		t.Errorf("the API keys are %+v, expected %+v", actual, expected.Keys)
	}
	for principal, tier := range expected.Tiers {
		verdict, err := s.Client().
			Consume(clustertest.NewContext(t), client.Request{TenantID: "tiers", PrincipalID: principal, CostUnits: 1})
		if requireNoError(t, err); verdict.Tier != tier || verdict.PolicyVersion != expected.PolicyVersion {
			t.Errorf("%s got %+v, expected the tier %s of policy %d", principal, verdict, tier, expected.PolicyVersion)
		}
	}
}

func checkSpending(s *deployment, expected archiveContents) {
	t := s.t
	for _, decision := range expected.Decisions {
		retry, err := s.Client().Consume(clustertest.NewContext(t), decision.Request)
		first := decision.Verdict
		requireNoError(t, err)
		if !retry.Replayed || retry.DecidedAtMs != first.DecidedAtMs ||
			retry.RemainingMilliunits != first.RemainingMilliunits {
			t.Errorf("first %+v, retry %+v", first, retry)
		}
	}
	for principal, units := range expected.SpentUnits {
		if actual := fetchSpentUnits(t, s.Client(), principal); actual != units {
			t.Errorf("%s has spent %d, expected %d", principal, actual, units)
		}
	}
}

func TestNewerFormatIsRejectedAndUnmodified(t *testing.T) {
	t.Parallel()
	// incrementFormatVersion gives an encoded value the next format version and a matching checksum.
	incrementFormatVersion := func(value []byte) {
		value[0] = fsm.MaxLevel + 1
		end := len(value) - crc32.Size
		binary.LittleEndian.PutUint32(value[end:], crc32.Checksum(value[:end], crc32.MakeTable(crc32.Castagnoli)))
	}
	for pattern, edit := range map[string]func([]byte){
		"format":           incrementFormatVersion,
		"snapshots/*.snap": func(file []byte) { incrementFormatVersion(file[4:][:binary.LittleEndian.Uint32(file)]) },
	} {
		dir, expected := unpackArchive(t, basicArchivePath)
		s := deployArchive(t, dir, expected)
		paths, err := filepath.Glob(s.path("n1", "data", pattern))
		requireNoError(t, err)
		file := readFile(t, paths[0])
		edit(file)
		requireNoError(t, os.WriteFile(paths[0], file, 0o600))
		before := readTree(t, s.path("n1", "data"))
		s.expectCommandError("run a newer quorumgate", "serve", "--config", s.path("n1", "config.yaml"))
		if pattern == "format" && !maps.Equal(before, readTree(t, s.path("n1", "data"))) {
			t.Error("the rejected data directory was changed")
		}
	}
}

func readTree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	requireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(readFile(t, path))
		}
		return err
	}))
	return files
}
