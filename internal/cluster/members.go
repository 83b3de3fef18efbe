package cluster

import (
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// newServerID joins a node's name and the random ID of its data directory.
func newServerID(name, directoryID string) raft.ServerID {
	return raft.ServerID(name + "/" + directoryID)
}

func parseNodeName(id raft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

func parseDirectoryID(id raft.ServerID) string {
	_, directoryID, _ := strings.Cut(string(id), "/")
	return directoryID
}

// listServerNames returns the sorted, distinct node names of servers.
func listServerNames(servers []raft.Server) []string {
	var names []string
	for _, server := range servers {
		names = append(names, parseNodeName(server.ID))
	}
	return sortUnique(names)
}

// sortUnique sorts names and removes duplicates, in place.
func sortUnique(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func hasID(id raft.ServerID) func(raft.Server) bool {
	return func(server raft.Server) bool { return server.ID == id }
}

func hasName(name string) func(raft.Server) bool {
	return func(server raft.Server) bool { return parseNodeName(server.ID) == name }
}

func computeQuorumSize(voters []raft.Server) int { return len(voters)/2 + 1 }

// describeMembers returns the text of a membership record. It is hashed into receipts,
// so its format must not change.
func describeMembers(configuration raft.Configuration) string {
	var members []string
	for _, server := range configuration.Servers {
		members = append(members, string(server.ID)+" "+strings.ToLower(server.Suffrage.String()))
	}
	slices.Sort(members)
	return "members: " + strings.Join(members, ", ")
}
