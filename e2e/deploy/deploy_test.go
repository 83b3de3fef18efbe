package deploy_test

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

// findInFile returns the submatches of pattern in a file, and fails the test if there is no match.
func findInFile(t *testing.T, path, pattern string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile(pattern).FindStringSubmatch(string(text))
	if match == nil {
		t.Fatalf("%s has no match for %s", path, pattern)
	}
	return match
}

const (
	manifestPath = "../../ops/deploy/kubernetes/quorumgate.yaml"
	composePath  = "../../ops/deploy/compose/compose.yaml"
)

func TestStatefulSetControllerDeletesNoPod(t *testing.T) {
	findInFile(t, manifestPath, `(?m)^  updateStrategy: \{type: OnDelete, rollingUpdate: null\}`)
}

func TestContainersHaveWritableTempDirectory(t *testing.T) {
	findInFile(t, "../../Dockerfile", `mkdir -p -m 1777 /out/root/tmp\n(?s:.*)\nCOPY --from=build /out/root/ /\n`)
	findInFile(t, composePath, `(?m)^  cli:\n(    .*\n)*    tmpfs: \["/tmp:mode=1777"\]`)
	volumeName := findInFile(t, manifestPath, `\{name: (\w+), mountPath: /tmp\}`)[1]
	findInFile(t, manifestPath, `- name: `+volumeName+`\n +emptyDir:`)
}

func TestGracePeriodsExceedShutdown(t *testing.T) {
	readSeconds := func(path, pattern string) int {
		seconds, err := strconv.Atoi(findInFile(t, path, pattern)[1])
		if err != nil {
			t.Fatal(err)
		}
		return seconds
	}
	// A node needs up to 10 s beyond shutdown_timeout to transfer leadership and close its stores.
	minSeconds := readSeconds("../../docs/reference/settings.md", "\\| `shutdown_timeout` \\| `(\\d+)s`") + 10
	for platform, seconds := range map[string]int{
		"systemd": readSeconds("../../ops/deploy/systemd/quorumgate.service", `TimeoutStopSec=(\d+)`),
		"Compose": readSeconds(composePath, `stop_grace_period: (\d+)s`),
		"Kubernetes": readSeconds(manifestPath, `terminationGracePeriodSeconds: (\d+)`) -
			readSeconds(manifestPath, `sleep: \{seconds: (\d+)\}`),
	} {
		if seconds < minSeconds {
			t.Errorf("%s kills a node %d s after SIGTERM, expected at least %d s", platform, seconds, minSeconds)
		}
	}
}
