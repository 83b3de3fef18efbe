package httpapi

import (
	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/cluster"
	"github.com/quorumgate/quorumgate/internal/evidence/export"
)

// convertClusterStatus returns status as a response body.
func convertClusterStatus(status cluster.Status) api.Status {
	response := api.Status{Leader: status.Leader, Nodes: make([]api.NodeStatus, len(status.Nodes))}
	for i := range status.Nodes {
		response.Nodes[i] = convertNodeStatus(&status.Nodes[i])
	}
	return response
}

func convertNodeStatus(node *cluster.NodeStatus) api.NodeStatus {
	response := api.NodeStatus{
		Name:          node.Name,
		ID:            node.ID,
		URL:           node.URL,
		Role:          node.Role,
		Member:        node.Member,
		Voter:         node.Voter,
		Ready:         node.Ready,
		Problem:       node.Problem,
		Warnings:      node.Warnings,
		Version:       node.Version,
		Keys:          (*api.NodeKeys)(node.Keys),
		Level:         node.Level,
		ClusterLevel:  node.ClusterLevel,
		Term:          node.Term,
		AppliedIndex:  node.AppliedIndex,
		SnapshotIndex: node.SnapshotIndex,
		HistoryDigest: node.HistoryDigest,
		StateDigest:   node.StateDigest,
		StateIndex:    node.StateIndex,
		ClusterTimeMs: node.ClusterTimeMs,
		PolicyVersion: node.PolicyVersion,
		Buckets:       node.Buckets,
		Requests:      node.Requests,
		Entitlements:  node.Entitlements,
	}
	if node.Ledger != nil {
		response.Ledger = new(export.ConvertStatus(*node.Ledger))
	}
	return response
}
