package httpapi

import (
	"errors"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/cluster"
)

func (s *server) registerMemberRoutes(admin gin.IRoutes) {
	admin.PUT(api.PathMembers+"/:name", s.newMemberHandler(cluster.AddMember))
	admin.DELETE(api.PathMembers+"/:name", s.newMemberHandler(cluster.RemoveMember))
	admin.PUT(api.PathLeader, adaptJSONHandler(s.transferLeadership))
}

func (s *server) newMemberHandler(action cluster.MemberAction) gin.HandlerFunc {
	return adaptJSONHandler(func(c *gin.Context) (api.Status, error) {
		if err := validateIdentifier("name", c.Param("name")); err != nil {
			return api.Status{}, err
		}
		return s.submitMemberChange(c, action, c.Param("name"))
	})
}

func (s *server) transferLeadership(c *gin.Context) (api.Status, error) {
	var body api.LeaderTransfer
	err := s.readJSONBody(c, maxAdminBodyBytes, &body)
	if err == nil && body.Name != "" {
		err = validateIdentifier("name", body.Name)
	}
	if err != nil {
		return api.Status{}, err
	}
	return s.submitMemberChange(c, cluster.TransferLeadership, body.Name)
}

func (s *server) submitMemberChange(c *gin.Context, action cluster.MemberAction, nodeName string) (api.Status, error) {
	caller, err := readChangeCaller(c)
	if err != nil {
		return api.Status{}, err
	}
	ctx := c.Request.Context()
	change := cluster.MemberChange{Action: action, Name: nodeName, Token: caller.TokenName, Caller: caller}
	isReplayed, err := s.Cluster.ChangeMembers(ctx, change)
	if rejection, isRejected := errors.AsType[*cluster.RejectedError](err); isRejected {
		return api.Status{}, convertChangeRejection(rejection.Status, rejection.Reason)
	}
	if err != nil {
		return api.Status{}, admission.ConvertClusterError(err)
	}
	setReplayedHeader(c, isReplayed)
	return convertClusterStatus(s.Cluster.FetchStatus(ctx, cluster.StatusOptions{})), nil
}
