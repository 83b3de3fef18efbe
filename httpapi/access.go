package httpapi

import (
	"crypto/ed25519"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func (s *server) registerAccessRoutes(admin gin.IRoutes) {
	admin.GET(api.PathTokens, adaptJSONHandler(s.listTokens))
	admin.PUT(api.PathTokens+"/:name", adaptJSONHandler(s.setToken))
	admin.DELETE(api.PathTokens+"/:name", adaptJSONHandler(s.deleteToken))
	admin.GET(api.PathPolicyKeys, adaptJSONHandler(s.getPolicyKeys))
	admin.PUT(api.PathPolicyKeys, adaptJSONHandler(s.rotatePolicyKeys))
}

func (s *server) listTokens(c *gin.Context) (*api.Tokens, error) {
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	var response api.Tokens
	for _, token := range view.Tokens.All {
		converted := api.Token{Name: token.Name, Role: token.Role}
		for _, digest := range token.Secrets {
			converted.SHA256 = append(converted.SHA256, digest.String())
		}
		response.Tokens = append(response.Tokens, converted)
	}
	return &response, nil
}

func (s *server) setToken(c *gin.Context) (*api.Tokens, error) {
	var body api.Token
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	if !slices.Contains(api.TokenRoles, body.Role) {
		return nil, admission.NewInputError("role must be one of %q, not %.64q", api.TokenRoles, body.Role)
	}
	token := fsm.Token{Role: body.Role}
	for _, text := range body.SHA256 {
		if digest, ok := fsm.ParseDigest(text); ok && digest != fsm.ComputeDigest("") {
			token.Secrets = append(token.Secrets, digest)
		}
	}
	if len(body.SHA256) == 0 || len(token.Secrets) != len(body.SHA256) {
		return nil, admission.NewInputError("sha256 must list the digests of the token's secrets, each 64 hex digits")
	}
	return s.submitTokenChange(c, token)
}

// deleteToken submits a token without secrets, which the state machine removes.
func (s *server) deleteToken(c *gin.Context) (*api.Tokens, error) {
	return s.submitTokenChange(c, fsm.Token{})
}

func (s *server) submitTokenChange(c *gin.Context, token fsm.Token) (*api.Tokens, error) {
	token.Name = c.Param("name")
	if err := validateIdentifier("name", token.Name); err != nil {
		return nil, err
	}
	if _, err := s.submitChange(c, fsm.Change{Kind: fsm.SetTokens, Tokens: []fsm.Token{token}}); err != nil {
		return nil, err
	}
	return s.listTokens(c)
}

func (s *server) getPolicyKeys(c *gin.Context) (*api.PolicyKeys, error) {
	view, err := s.fetchLatestView(c)
	if err != nil {
		return nil, err
	}
	response := &api.PolicyKeys{Generation: view.KeyGeneration}
	for _, key := range view.PolicyKeys {
		response.Keys = append(response.Keys, key)
	}
	return response, nil
}

func (s *server) rotatePolicyKeys(c *gin.Context) (*api.PolicyKeys, error) {
	var body api.PolicyKeys
	if err := s.readJSONBody(c, maxAdminBodyBytes, &body); err != nil {
		return nil, err
	}
	rotation := fsm.KeyRotation{Generation: body.Generation, Signature: body.Signature}
	for i, key := range body.Keys {
		if len(key) != ed25519.PublicKeySize {
			return nil, admission.NewInputError("keys must each be %d bytes, in base64; keys/%d has %d",
				ed25519.PublicKeySize, i, len(key))
		}
		rotation.Keys = append(rotation.Keys, key)
	}
	if _, err := s.submitChange(c, fsm.Change{Kind: fsm.RotatePolicyKeys, Rotation: rotation}); err != nil {
		return nil, err
	}
	return s.getPolicyKeys(c)
}
