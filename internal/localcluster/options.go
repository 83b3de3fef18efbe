package localcluster

// Options describes a cluster. Only Binary and Dir are required.
type Options struct {
	// Binary is the quorumgate program; see Build.
	Binary string
	// Dir is the cluster directory. If it already contains a cluster, those members are started with their
	// existing data, and NodeCount, BasePort, TLS and Host apply only to nodes that are added later.
	Dir string
	// NodeCount is the number of initial members, 3 by default. They are named n1, n2 and so on.
	NodeCount int
	// BasePort is n1's API port, and each further node starts three ports higher.
	// With 0, free ports are reserved.
	BasePort int
	// Policy is an unsigned policy, which Start applies unless the cluster has the same or a higher version.
	Policy []byte
	// ServeFlags are additional flags for `quorumgate serve`.
	ServeFlags []string
	// TLS enables TLS for the API even on loopback addresses.
	TLS bool

	// Host returns the host on which the named node listens. The default is 127.0.0.1.
	Host func(node string) string
	// APIHosts are added to every certificate, for hosts that will be passed to Node.ChangeAddress.
	APIHosts []string
	// CommandPrefix returns arguments to prepend to the node's command, such as `ip netns exec n1`. Env returns
	// additional NAME=value pairs for its environment. Both are called on every start.
	CommandPrefix func(node string) []string
	Env           func(node string) []string
}
