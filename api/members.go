package api

// Paths that change membership and leadership. Each needs an admin token, can be repeated safely, and
// responds with a Status.
const (
	// PathMembers, followed by a slash and a node's name, accepts PUT to add that node and DELETE to
	// remove it. An added node votes once it has caught up.
	PathMembers = "/v1/members"
	// PathLeader accepts PUT with a Leader.
	PathLeader = "/v1/leader"
)

// LeaderTransfer names the node that should become leader. An empty Name selects any other voter.
type LeaderTransfer struct {
	Name string `json:"name,omitzero"`
}
