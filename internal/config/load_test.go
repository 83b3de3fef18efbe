package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/quorumgate/quorumgate/internal/lib/textfile"
)

var (
	tokenDigest     = strings.Repeat("ab", 32)
	minimalSettings = `name: n1
cluster_id: c1
api: {bind: "127.0.0.1:7410", url: "http://127.0.0.1:7410"}
peer:
  bind: 127.0.0.1:7411
gossip:
  bind: 127.0.0.1:7412
founders:
  - {name: n1, peer: "127.0.0.1:7411", gossip: "127.0.0.1:7412"}
tokens:
  - {name: admin, role: admin, sha256: ` + tokenDigest + `}
`
)

func loadText(t testing.TB, dir, text string, args ...string) (*Node, error) {
	t.Helper()
	path := filepath.Join(dir, "config.yaml")
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	requireNoError(t, flags.Parse(args))
	return Load(path, flags)
}

func TestLoadAppliesDefaults(t *testing.T) {
	dir := t.TempDir()
	n, err := loadText(t, dir, minimalSettings+"deadline:\n")
	requireNoError(t, err)
	if n.ElectionTimeout != 300*time.Millisecond || n.Deadline != 2*time.Second || n.SnapshotBytes != 64<<20 ||
		n.LogLevel != slog.LevelInfo || n.Evidence != (Evidence{30 * day, 10 << 30}) || n.APIUsesTLS() ||
		n.Peer.Advertise != n.Peer.Bind || n.DataDir != filepath.Join(dir, "data") ||
		n.KeyFile != filepath.Join(dir, "node.key") {
		t.Errorf("%+v", n)
	}
}

func TestLoadPrefersFlagThenEnvironmentThenFile(t *testing.T) {
	t.Setenv("QUORUMGATE_DEADLINE", "4s")
	t.Setenv("QUORUMGATE_ELECTION_TIMEOUT", "4s")
	t.Setenv("QUORUMGATE_CA_FILE", "from-env.pem")
	t.Setenv("QUORUMGATE_TOKENS", `[{"name": "edge", "role": "gateway", "sha256": "`+tokenDigest+`"}]`)
	dir := t.TempDir()
	n, err := loadText(t, dir,
		minimalSettings+"deadline: 3s\nelection_timeout: 3s\nsnapshot_bytes: 4096\ncert_file: ../from-file.pem\n",
		"--deadline=5s", "--api-tls", "--api-url=https://localhost:7410", "--log-level=debug")
	requireNoError(t, err)
	cwd, err := os.Getwd()
	requireNoError(t, err)
	if n.Deadline != 5*time.Second || n.ElectionTimeout != 4*time.Second || n.SnapshotBytes != 4096 ||
		!n.APIUsesTLS() ||
		n.LogLevel != slog.LevelDebug || len(n.Tokens) != 1 || n.Tokens[0].Name != "edge" ||
		n.CAFile != filepath.Join(cwd, "from-env.pem") ||
		n.CertFile != filepath.Join(dir, "..", "from-file.pem") {
		t.Errorf("%+v", n)
	}
}

func TestEveryNodeFieldHasSettingAndFlag(t *testing.T) {
	var keys []string
	var collectKeys func(prefix string, structType reflect.Type)
	collectKeys = func(prefix string, structType reflect.Type) {
		for field := range structType.Fields() {
			key, _, _ := strings.Cut(prefix+field.Tag.Get("yaml"), ",")
			if field.Type.Kind() == reflect.Struct {
				collectKeys(key+".", field.Type)
			} else {
				keys = append(keys, key)
			}
		}
	}
	collectKeys("", reflect.TypeFor[Node]())
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	for _, key := range keys {
		// The reference page is generated from Settings.
		isDefined := slices.ContainsFunc(Settings, func(s Setting) bool { return s.Key == key && s.Usage != "" })
		if !isDefined || flags.Lookup(Setting{Key: key}.FlagName()) == nil {
			t.Errorf("%s has no entry in Settings or no flag", key)
		}
	}
}

func TestLoadAcceptsWindowsEncodings(t *testing.T) {
	dir := t.TempDir()
	expected, err := loadText(t, dir, minimalSettings)
	requireNoError(t, err)
	crlf := strings.ReplaceAll("# a comment\n"+minimalSettings, "\n", "\r\n")
	utf16Text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	requireNoError(t, err)
	for _, text := range []string{crlf, "\uFEFF" + minimalSettings, utf16Text, "---\n" + minimalSettings} {
		if actual, err := loadText(t, dir, text); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%.20q: %+v, %v", text, actual, err)
		}
	}
}

func TestLoadReportsWhySettingIsInvalid(t *testing.T) {
	dir := t.TempDir()
	edit := func(old, replacement string) string { return strings.Replace(minimalSettings, old, replacement, 1) }
	for _, c := range []struct{ text, flag, expected string }{
		{"", "", "name is not set"},
		{minimalSettings + "deadlin: 1s\n", "", "unknown setting deadlin"},
		{minimalSettings + "Deadline: 1s\n", "", "unknown setting Deadline"},
		{minimalSettings + "evidence.max_age: 1d\n", "", "evidence.max_age"},
		{minimalSettings + "evidence: 5\n", "", "evidence"},
		{edit("peer:\n", "peer:\n  port: 1\n"), "", "unknown setting peer.port"},
		{edit("role:", "rolle:"), "", "unknown setting tokens[0].rolle"},
		{minimalSettings + "name: n2\n", "", "line 12"},
		{minimalSettings + "---\ndeadline: 1s\n", "", "more than one YAML document"},
		{minimalSettings + "deadline: 2\n", "", `deadline: "2" is not a duration`},
		{minimalSettings + "deadline: -1s\n", "", "deadline is -1s"},
		{minimalSettings + "data_dir: [a]\n", "", "data_dir"},
		{minimalSettings + "snapshot_bytes: 1,5GiB\n", "", "not a size"},
		{minimalSettings + "log_level: loud\n", "", "not debug, info"},
		{minimalSettings + strings.Repeat("#", textfile.MaxBytes), "", "larger than"},
		{edit(tokenDigest, "qg_SECRET"), "", "sha256 must be"},
		{edit("role: admin", "role: root"), "", `role "root"`},
		{
			minimalSettings + "  - {name: b, role: gateway, sha256: " + strings.ToUpper(tokenDigest) + "}\n",
			"", "same digest",
		},
		{minimalSettings, "--name=../n1", "letters, digits"},
		{minimalSettings, "--api-bind=7410", "HOST:PORT"},
		{minimalSettings, "--api-bind=:7410", "must start with https"},
		{minimalSettings, "--api-url=127.0.0.1:7410", "must be a URL"},
		{minimalSettings, "--api-bind=localhost:7411", "both use port 7411"},
		{minimalSettings, "--peer-bind=0.0.0.0:7411", "peer.advertise"},
		{minimalSettings, "--founders=n1", "--founders must be a list"},
		{minimalSettings, "--founders=[]", "founders lists 0"},
		{minimalSettings, "--contacts=[{name: n1, peer: 'a:1', gossip: 'a:2'}]", "listed twice"},
		{minimalSettings, "--evidence-max-bytes=1000", "at least 1048576"},
	} {
		_, err := loadText(t, dir, c.text, c.flag)
		assertErrorContains(t, err, c.expected)
		if err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("a token is quoted: %v", err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		minimalSettings, minimalSettings + "api: 1\n", "- a\n", "null", "a: &a [*a]", "1: 2", "api: {1: 2}",
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		node, err := loadText(t, dir, text)
		if err == nil && (node.validate() != nil || !filepath.IsAbs(node.DataDir)) {
			t.Errorf("accepted %+v", node)
		}
	})
}
