package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/client"
	"github.com/quorumgate/quorumgate/internal/loadgen"
)

// credential is the kind of credential that end clients send to /v1/gate.
type credential uint8

const (
	apiKey credential = iota + 1
	jwtToken
)

const (
	gateHost, gatePath = "api.example.com", "/v1/chat/completions"
	pricedPath         = "/priced/v1/chat/completions"
	// unreadBodyUnits is the whole capacity, so a body that is not priced fails the run.
	unreadBodyUnits  = "1000000000"
	issuer, audience = "https://login.example.com/", "https://api.example.com/"
)

// The route requires identity, so a credential that does not verify fails the run.
const gatePolicyFormat = `routes:
  - {name: chat, match: {host: ` + gateHost + `, method: POST, path: ` + gatePath + `}, require_identity: true, cost: 1}
  - {name: priced, match: {host: ` + gateHost + `, method: POST, path: ` + pricedPath + `},
     require_identity: true, cost: {api: openai_chat, default: ` + unreadBodyUnits + `}}
identity:
  - name: login
    jwt: {issuer: "` + issuer + `", audience: "` + audience + `", algorithms: [ES256], jwks_url: %q}
    tenant: {claim: org_id}
    session: {claim: sid}
`

// identityProvider signs JWTs, and publishes its key on loopback.
type identityProvider struct {
	*httptest.Server
	key *ecdsa.PrivateKey
}

func startIdentityProvider() (*identityProvider, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	public, err := jwk.Import(key.Public())
	if err != nil {
		return nil, err
	}
	return &identityProvider{
		key: key,
		Server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_ = json.MarshalWrite(w, map[string][]jwk.Key{"keys": {public}}) // A failure shows as errors in the run.
		})),
	}, nil
}

func (p *identityProvider) signTokens() ([]string, error) {
	tokens, now := make([]string, principals), time.Now()
	for i := range tokens {
		claims := fmt.Appendf(
			nil,
			`{"iss":%q,"aud":%q,"sub":"p%d","org_id":%q,"sid":%q,"jti":%q,`+
				`"scope":"openid profile email","iat":%d,"exp":%d}`,
			issuer,
			audience,
			i,
			tenant,
			rand.Text(),
			rand.Text(),
			now.Unix(),
			now.Add(24*time.Hour).Unix(),
		)
		token, err := jws.Sign(claims, jws.WithKey(jwa.ES256(), p.key))
		if err != nil {
			return nil, err
		}
		tokens[i] = string(token)
	}
	return tokens, nil
}

func addKeys(ctx context.Context, admin *client.Client) ([]string, error) {
	secrets, keys := make([]string, principals), make([]client.NewKey, principals)
	for i := range keys {
		secrets[i] = api.KeySecretPrefix + rand.Text()
		keys[i] = client.NewKey{
			ID:           fmt.Sprint("k", i),
			SecretSHA256: client.SecretSHA256(secrets[i]),
			TenantID:     tenant,
			PrincipalID:  fmt.Sprint("p", i),
		}
	}
	_, err := admin.AddKeys(ctx, keys)
	return secrets, err
}

// buildChatBody returns a conversation of about 100 KB.
func buildChatBody() string {
	content := strings.Repeat(`Explain what \"exactly once\" means for a café's orders, step by step.\n`, 28)
	messages := strings.Repeat(
		fmt.Sprintf(`{"role":"user","content":"%s"},{"role":"assistant","content":"%[1]s"},`, content),
		24,
	)
	return `{"model":"small","max_tokens":300,"messages":[` + messages + `{"role":"user","content":"Go on."}]}`
}

// buildGateTemplate creates a credential for every principal, once for each cluster.
func (q *quorumgate) buildGateTemplate(ctx context.Context, t traffic) (template loadgen.RequestTemplate, err error) {
	options := loadgen.GateOptions{
		Token: q.token, Method: http.MethodPost, Host: gateHost, URI: gatePath,
		Credentials: q.credentials[t.credential], AsEndClient: t.throughNginx,
	}
	if t.chatBody {
		options.URI, options.Body = pricedPath, buildChatBody()
	}
	switch {
	case options.Credentials != nil:
	case t.credential == apiKey:
		options.Credentials, err = addKeys(ctx, q.AdminClient())
	default:
		options.Credentials, err = q.provider.signTokens()
	}
	if err != nil {
		return nil, err
	}
	q.credentials[t.credential] = options.Credentials
	return loadgen.NewGateTemplate(options)
}
