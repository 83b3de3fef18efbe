package config

import (
	"strings"

	"github.com/spf13/pflag"
)

// EnvPrefix is the prefix of every environment variable that the program reads.
const EnvPrefix = "QUORUMGATE_"

// Default names of a node's key files, relative to its settings file.
const (
	DefaultCAFile           = "ca.pem"
	DefaultCertFile         = "node.pem"
	DefaultKeyFile          = "node.key"
	DefaultGossipKeyFile    = "gossip.key"
	DefaultPolicyPubkeyFile = "policy.pub"
	DefaultLedgerKeyFile    = "ledger.key"
)

// settingKind selects how a value is parsed. The zero value is a scalar, such as a string, duration or size.
type settingKind uint8

const (
	// pathSetting is a file path. A relative path from the settings file or the default is resolved against the
	// directory of the settings file.
	pathSetting settingKind = iota + 1
	// listSetting is a list, which a flag or environment variable gives as YAML or JSON.
	listSetting
	boolSetting
)

// Setting defines one key of the settings file, which also has a flag and an environment variable.
type Setting struct {
	// Key is the dotted path of the setting in the file, and matches the yaml tags of Node.
	Key string
	// Default is the value that applies if no source sets one. It is empty if there is no fixed default.
	Default string
	// Required is for the reference page only; Node.validate enforces it.
	Required bool
	// Usage is the help text of the flag. The reference page prints it as a sentence, followed by Details.
	Usage string
	// Details is Markdown for the reference page.
	Details string
	kind    settingKind
}

// Settings defines every setting, in the order of the help text and the reference page.
var Settings = []Setting{
	{
		Key: "name", Required: true,
		Usage:   "name of this node, which must match the common name of its certificate",
		Details: "It consists of 1 to 63 letters, digits, `-` and `_`, and starts with a letter or digit.",
	},
	{
		Key: "cluster_id", Required: true,
		Usage: "ID of the cluster, which must match the organization of the node's certificate",
	},
	{
		Key: "api.bind", Required: true,
		Usage:   "address (HOST:PORT) on which the HTTP API listens",
		Details: "Write `:PORT` to listen on every interface.",
	},
	{
		Key: "api.url", Required: true,
		Usage:   "URL at which clients reach the API",
		Details: "`quorumgate status` shows this URL. It must start with `https` if the API uses TLS.",
	},
	{
		Key: "api.tls", kind: boolSetting,
		Usage:   "serve the API over TLS even on a loopback address",
		Details: "The default is `false`. On any other address, TLS is always enabled.",
	},
	{
		Key: "peer.bind", Required: true,
		Usage: "TCP address (HOST:PORT) on which to listen for other nodes",
	},
	{
		Key:   "peer.advertise",
		Usage: "address (HOST:PORT) to which other nodes connect (default: peer.bind)",
	},
	{
		Key: "gossip.bind", Required: true,
		Usage:   "UDP address (HOST:PORT) on which to listen for gossip",
		Details: "Nodes use gossip to discover each other's addresses.",
	},
	{
		Key:   "gossip.advertise",
		Usage: "address (HOST:PORT) to which other nodes send gossip (default: gossip.bind)",
	},
	{
		Key: "founders", Required: true, kind: listSetting,
		Usage: "initial members of the cluster: [{name, peer, gossip}, ...]",
		Details: "List 1 to 9 nodes. Every node must list the same names, and the list does not change when members " +
			"are added or removed later.",
	},
	{
		Key: "contacts", kind: listSetting,
		Usage: "additional nodes to contact at startup: [{name, peer, gossip}, ...]",
		Details: "List up to 64 nodes. They let a new node find the cluster after the initial members have been " +
			"replaced. Listing a node does not make it a voter.",
	},
	{
		Key: "tokens", Required: true, kind: listSetting,
		Usage: "initial API tokens of the cluster: [{name, role, sha256}, ...]",
		Details: "List 1 to 256 tokens, identically on every initial member. `role` is `gateway`, `detector`, " +
			"`viewer` or `admin`, and `sha256` is the SHA-256 digest of the secret in hexadecimal. After the " +
			"cluster has formed, change tokens with [`quorumgate token`](commands.md#quorumgate-token).",
	},
	{
		Key: "election_timeout", Default: "300ms",
		Usage: "time without contact from the leader after which a follower starts an election",
		Details: "The range is `20ms` to `1m`. Keep it well above both the round-trip time between nodes and the " +
			"slowest disk sync.",
	},
	{
		Key: "deadline", Default: "2s",
		Usage:   "maximum time that a request waits for its verdict",
		Details: "After this time the node responds with status 503. The range is `10ms` to `1m`.",
	},
	{
		Key: "shutdown_timeout", Default: "15s",
		Usage:   "maximum time that a stopping node waits for in-flight requests",
		Details: "The range is `10ms` to `1h`. See [Shutdown](#shutdown).",
	},
	{
		Key: "data_dir", Default: "data", kind: pathSetting,
		Usage: "directory for the Raft log, snapshots and evidence",
	},
	{
		Key: "restore_file", kind: pathSetting,
		Usage: "backup file from which the cluster's initial state is loaded",
		Details: "`quorumgate backup restore` sets it on the initial member whose name sorts first. It is ignored " +
			"once the node has data.",
	},
	{
		Key: "snapshot_bytes", Default: "64MiB",
		Usage:   "minimum growth of the Raft log between two snapshots",
		Details: "The minimum is `1KiB`.",
	},
	{
		Key: "evidence.max_age", Default: "30d",
		Usage:   "retention period of evidence, the signed record of every decision",
		Details: "The range is `1s` to `36500d`.",
	},
	{
		Key: "evidence.max_bytes", Default: "10GiB",
		Usage:   "maximum disk space for evidence",
		Details: "The minimum is `1MiB`.",
	},
	{
		Key: "log_level", Default: "info",
		Usage:   "minimum severity of log messages: debug, info, warn or error",
		Details: "The node logs to standard error.",
	},
	{
		Key: "ca_file", Default: DefaultCAFile, kind: pathSetting,
		Usage:   "PEM certificate of the cluster's certificate authority (CA)",
		Details: "The file contains two certificates during a CA rotation.",
	},
	{
		Key: "cert_file", Default: DefaultCertFile, kind: pathSetting,
		Usage: "PEM certificate that this node presents to peers and API clients",
		Details: "Its common name must equal `name`, and its organization must equal `cluster_id`. The CA must sign " +
			"it directly, for both server and client authentication.",
	},
	{
		Key: "key_file", Default: DefaultKeyFile, kind: pathSetting,
		Usage: "PEM private key of this node's certificate",
	},
	{
		Key: "gossip_key_file", Default: DefaultGossipKeyFile, kind: pathSetting,
		Usage: "file of gossip encryption keys",
		Details: "It contains 1 to 4 keys, one per line, each 32 bytes in base64. The node decrypts with any of them " +
			"and encrypts with the first.",
	},
	{
		Key: "policy_pubkey_file", Default: DefaultPolicyPubkeyFile, kind: pathSetting,
		Usage: "PEM file of the Ed25519 public keys that are initially trusted to sign policies",
		Details: "It must be identical on every initial member. After the cluster has formed, change the keys with " +
			"[`quorumgate rotate policy-key`](commands.md#quorumgate-rotate-policy-key).",
	},
	{
		Key: "ledger_key_file", Default: DefaultLedgerKeyFile, kind: pathSetting,
		Usage:   "PEM file of the Ed25519 private key that signs evidence",
		Details: "It must be identical on every node.",
	},
}

// FlagName is the name of the setting's flag, without the leading dashes.
func (s Setting) FlagName() string {
	return strings.NewReplacer(".", "-", "_", "-").Replace(s.Key)
}

// VariableName is the name of the setting's environment variable.
func (s Setting) VariableName() string {
	return EnvPrefix + strings.ToUpper(strings.ReplaceAll(s.Key, ".", "_"))
}

// AddFlags adds a flag for every setting to flags.
func AddFlags(flags *pflag.FlagSet) {
	for _, setting := range Settings {
		if setting.kind == boolSetting {
			flags.Bool(setting.FlagName(), false, setting.Usage)
		} else {
			flags.String(setting.FlagName(), setting.Default, setting.Usage)
		}
	}
}

// ListEnvironmentVariables returns the names of the environment variables that Load reads.
func ListEnvironmentVariables() []string {
	names := make([]string, len(Settings))
	for i, setting := range Settings {
		names[i] = setting.VariableName()
	}
	return names
}
