package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorumgate/quorumgate/benchmarks/redisgate"
)

// machine describes the hardware and software that the figures were measured on.
type machine struct {
	Platform string `json:"platform"`
	// Processor and MemoryKiB are known on Linux only.
	Processor string `json:"processor,omitzero"`
	Cores     int    `json:"cores"`
	MemoryKiB string `json:"memory_kib,omitzero"`
	// SyncMs is the median time to append a page to a file and sync it.
	SyncMs     float64 `json:"sync_ms"`
	Go         string  `json:"go"`
	Quorumgate string  `json:"quorumgate"`
	Redis      string  `json:"redis,omitzero"`
	GoRedis    string  `json:"go_redis"`
}

func describeMachine(ctx context.Context, p *options) (m machine, err error) {
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo")
	memInfo, _ := os.ReadFile("/proc/meminfo")
	m = machine{
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
		Processor: findSubmatch(cpuInfo, `model name\s*: (.*)`),
		Cores:     runtime.NumCPU(),
		MemoryKiB: findSubmatch(memInfo, `MemTotal:\s*(\d+)`),
		Go:        runtime.Version(),
		GoRedis:   redis.Version(),
	}
	if m.Quorumgate, err = readVersion(ctx, p.binary, `version (\S+)`); err != nil {
		return m, err
	}
	if filepath.Dir(p.binary) == p.dir { // It was built from this clone, without a version.
		if commit, err := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output(); err == nil {
			m.Quorumgate = strings.TrimSpace(string(commit))
		}
	}
	if !p.noRedis {
		if m.Redis, err = readVersion(ctx, redisgate.Program, `v=(\S+)`); err != nil {
			return m, fmt.Errorf("%w; install Redis, or leave it out with --no-redis", err)
		}
	}
	m.SyncMs, err = measureSync(p.dir)
	return m, err
}

func findSubmatch(text []byte, pattern string) string {
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return strings.TrimSpace(string(match[1]))
	}
	return ""
}

func readVersion(ctx context.Context, program, pattern string) (string, error) {
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	return findSubmatch(output, pattern), err
}

func measureSync(dir string) (ms float64, err error) {
	file, err := os.CreateTemp(dir, "sync")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	page, times := make([]byte, 4096), make([]float64, 51)
	for i := range times {
		start := time.Now()
		if _, err := file.Write(page); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		times[i] = float64(time.Since(start).Microseconds()) / 1000
	}
	return median(times), nil
}
