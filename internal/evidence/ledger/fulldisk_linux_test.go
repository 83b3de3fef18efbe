package ledger_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/quorumgate/quorumgate/internal/evidence/ledger"
	"github.com/quorumgate/quorumgate/internal/evidence/ledger/ledgertest"
)

// runInMountNamespace runs the current test again in a private mount namespace.
// It returns true in that child process.
func runInMountNamespace(t *testing.T) (isChild bool) {
	const variable = "LEDGER_TEST_MOUNT_NAMESPACE"
	if os.Getenv(variable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		t.Fatalf("%v\n%s", err, output)
	} else if err != nil {
		t.Skipf("user namespaces are not available: %v", err)
	}
	return false
}

func TestOpenOnAFullDiskPrunesToALowerMaxBytes(t *testing.T) {
	t.Parallel()
	if !runInMountNamespace(t) {
		return
	}
	records := ledgertest.GenerateFlood(20_000, 100)
	for _, level := range []uint64{1, 2} {
		mountPoint := t.TempDir()
		if err := syscall.Mount("tmpfs", mountPoint, "tmpfs", 0, "size=4m"); err != nil {
			t.Skipf("mounting a tmpfs: %v", err)
		}
		t.Cleanup(func() { _ = syscall.Unmount(mountPoint, syscall.MNT_DETACH) })
		options := ledger.Options{Directory: filepath.Join(mountPoint, "ledger")}
		l := ledgertest.Open(t, options)
		l.SetLevel(level)
		resumePoint := ledgertest.AppendRecords(l, records, 4000)
		requireNoError(t, l.Close())
		err := os.WriteFile(filepath.Join(mountPoint, "filler"), make([]byte, 4<<20), 0o600)
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: error %v, expected ENOSPC", err)
		}

		options.MaxBytes = floodMaxBytes
		l = ledgertest.Open(t, options)
		// The node writes its Raft log as soon as Open returns.
		requireNoError(t, os.WriteFile(filepath.Join(mountPoint, "log"), make([]byte, 256<<10), 0o600))
		requireNoError(t, l.Resume(resumePoint))
		if level == 2 {
			requireRetained(t, l, records)
		} else {
			requireRecords(t, l, records[l.Status().OldestPosition:])
		}
	}
}
