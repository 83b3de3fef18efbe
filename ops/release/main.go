// Release builds the archives of one version, and their checksums. Run it at the
// top of a clone:
//
//	go run ./ops/release v1.2.3
//
// The same commit and Go toolchain give the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/semver"
)

const module = "github.com/quorumgate/quorumgate"

// shippedPaths selects among the tracked files only, so that no local key is archived.
var shippedPaths = []string{
	"README.md",
	"LICENSE",
	"CHANGELOG.md",
	"CONTRIBUTING.md",
	"SECURITY.md",
	"docs",
	"ops/deploy",
	"ops/gateways",
	"ops/monitoring",
	"ops/rules",
	":!*.go",
	":!*/testdata/*",
}

func main() {
	outputDirectory := flag.String("out", "dist", "the output `directory`")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "a `list` of OS/ARCH")
	flag.Parse()
	if flag.NArg() != 1 || !semver.IsValid(flag.Arg(0)) {
		fmt.Fprintln(os.Stderr, "usage: go run ./ops/release [flags] VERSION, with a version such as v1.2.3")
		os.Exit(1)
	}
	if err := buildRelease(flag.Arg(0), strings.Split(*platforms, ","), *outputDirectory); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func buildRelease(version string, platforms []string, outputDirectory string) error {
	listing, err := exec.Command("git", append([]string{"ls-files", "-z", "--"}, shippedPaths...)...).Output()
	if err != nil || len(listing) == 0 {
		return errors.Join(errors.New("run this at the top of a git clone"), err)
	}
	files := strings.Split(strings.TrimSuffix(string(listing), "\x00"), "\x00")
	if err := os.MkdirAll(outputDirectory, 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "quorumgate-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var checksums []byte
	for _, platform := range platforms {
		system, architecture, _ := strings.Cut(platform, "/")
		name, program := fmt.Sprintf(
			"quorumgate_%s_%s_%s",
			version,
			system,
			architecture,
		), filepath.Join(
			scratch,
			"quorumgate",
		)
		build := exec.Command(
			"go",
			"build",
			"-trimpath",
			"-ldflags=-s -X "+module+"/internal/version.release="+version,
			"-o",
			program,
			"./cmd/quorumgate",
		)
		build.Env, build.Stderr = append(
			os.Environ(),
			"CGO_ENABLED=0",
			"GOOS="+system,
			"GOARCH="+architecture,
		), os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("building for %s: %w", platform, err)
		}
		archive, err := buildArchive(name, program, files)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(outputDirectory, name+".tar.gz"), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s.tar.gz\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(outputDirectory, name+".tar.gz"))
	}
	return os.WriteFile(filepath.Join(outputDirectory, "SHA256SUMS"), checksums, 0o644)
}

// buildArchive puts the program and the files in one directory, with a fixed owner and timestamp.
func buildArchive(directory, program string, files []string) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	err := addFile(archive, path.Join(directory, "quorumgate"), program)
	for _, file := range files {
		err = errors.Join(err, addFile(archive, path.Join(directory, file), file))
	}
	err = errors.Join(err, archive.Close(), compressor.Close())
	return packed.Bytes(), err
}

func addFile(archive *tar.Writer, name, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	header := &tar.Header{
		Name:    name,
		Mode:    0o644,
		Size:    int64(len(data)),
		ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}
