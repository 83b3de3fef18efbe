package httpapi

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

// The gin.Context keys of the request's cached View, and of whether it has committed a change.
type (
	latestViewKey struct{}
	hasChangedKey struct{}
)

// submitChange commits an administrative change on behalf of the request's token.
func (s *server) submitChange(c *gin.Context, change fsm.Change) (*fsm.Result, error) {
	caller, err := readChangeCaller(c)
	if err != nil {
		return nil, err
	}
	result, err := s.Cluster.SubmitChangeAs(caller, change)
	if err != nil {
		return nil, admission.ConvertClusterError(err)
	}
	if result.Status != fsm.Done {
		return nil, convertChangeRejection(result.Status, result.Reason)
	}
	c.Set(hasChangedKey{}, true)
	setReplayedHeader(c, result.Replayed)
	return &result, nil
}

// submitChangeAtLevel is submitChange for a change that the cluster's level may not support yet.
func (s *server) submitChangeAtLevel(c *gin.Context, change fsm.Change, featureName string) (*fsm.Result, error) {
	if err := s.Cluster.View().CheckLevel(change.MinLevel(), featureName); err != nil {
		return nil, newHTTPError(classChangeRejected, "%v", err)
	}
	return s.submitChange(c, change)
}

// readChangeCaller returns the request's token and idempotency key.
func readChangeCaller(c *gin.Context) (fsm.Caller, error) {
	token := getToken(c)
	caller := fsm.Caller{TokenName: token.Name, TokenRole: token.Role, TokenSecret: token.SecretDigest}
	switch keys := c.Request.Header[api.HeaderIdempotencyKey]; len(keys) {
	case 0:
		return caller, nil
	case 1:
		caller.IdempotencyKey = keys[0]
		return caller, validateIdentifier("the header "+api.HeaderIdempotencyKey, keys[0])
	default:
		return caller, admission.NewInputError("the header %s is repeated %d times",
			api.HeaderIdempotencyKey, len(keys))
	}
}

func setReplayedHeader(c *gin.Context, isReplayed bool) {
	if isReplayed {
		c.Header(api.HeaderIdempotentReplayed, "true")
	}
}

// convertChangeRejection returns the error for a change that the state machine rejected.
func convertChangeRejection(status fsm.Status, reason string) error {
	switch status {
	case fsm.TokenRevoked:
		return admission.ErrInvalidToken
	case fsm.IDReused:
		return admission.NewError(admission.CodeIDReused,
			"this token has used the %s for a change with other contents", api.HeaderIdempotencyKey)
	case fsm.Busy:
		return newHTTPError(classImportInProgress, "%s", reason)
	default:
		return newHTTPError(classChangeRejected, "%s", cmp.Or(reason, "the cluster could not decode the change"))
	}
}

// fetchLatestView returns a View that includes every change committed before the
// request started, and the request's own change.
func (s *server) fetchLatestView(c *gin.Context) (*fsm.View, error) {
	_, hasChanged := c.Get(hasChangedKey{})
	if view, isCached := c.Get(latestViewKey{}); isCached && !hasChanged {
		return view.(*fsm.View), nil
	}
	view, err := s.Cluster.FetchLatestView()
	switch {
	case err == nil:
		c.Set(latestViewKey{}, view)
		return view, nil
	case hasChanged:
		return nil, admission.NewUnavailableError(admission.CodeNoQuorum, true,
			"the change is committed, but could not be read back: %v", err)
	default:
		return nil, admission.NewError(admission.CodeNoQuorum, "%v", err)
	}
}
