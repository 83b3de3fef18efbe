package monitoring

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not on PATH; it comes with Prometheus")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

func TestEachAlertIsTestedAndDocumented(t *testing.T) {
	tests, manual := readFile(t, filesDirectory+"alerts_test.yaml"), readFile(t, manualPath)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, filesDirectory+"alerts.yaml"), -1)
	if len(alerts) == 0 {
		t.Fatal("found no alerts")
	}
	for _, alert := range alerts {
		if !strings.Contains(tests, "alertname: "+alert[1]+"\n") || !strings.Contains(manual, "`"+alert[1]+"`") {
			t.Errorf("%s lacks a test or a row in %s", alert[1], manualPath)
		}
	}
}

func TestAlertRulesPassPromtool(t *testing.T) {
	runPromtool(t, "", "check", "rules", filesDirectory+"alerts.yaml")
	runPromtool(t, "", "test", "rules", filesDirectory+"alerts_test.yaml")
	runPromtool(t, "", "check", "config", "--syntax-only", filesDirectory+"prometheus.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	if err := json.Unmarshal([]byte(readFile(t, filesDirectory+"dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(
				rules,
				map[string]string{
					"record": fmt.Sprint("q", len(rules)),
					"expr":   strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"),
				},
			)
		}
	}
	group, err := yaml.Marshal(rules)
	if err != nil || len(rules) == 0 {
		t.Fatalf("%d queries: %v", len(rules), err)
	}
	path := t.TempDir() + "/queries.yaml"
	text := "groups:\n- name: dashboard\n  rules:\n  " + strings.ReplaceAll(string(group), "\n", "\n  ")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	runPromtool(t, "", "check", "rules", path)
}
