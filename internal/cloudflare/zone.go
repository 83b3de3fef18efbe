package cloudflare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	callTimeout      = 30 * time.Second
	maxResponseBytes = 16 << 20
)

var (
	zoneIDPattern = regexp.MustCompile(`^[0-9a-f]{32}$`)
	errNotFound   = errors.New("not found")
)

// Zone is a client for the rulesets of one zone in Cloudflare's API.
type Zone struct {
	rulesetsURL *url.URL
	token       string
	client      *http.Client
}

// NewZone validates its arguments and returns a client. It sends no request.
func NewZone(apiURL, zoneID, token string) (*Zone, error) {
	base, err := url.Parse(apiURL)
	if err != nil || base.Host == "" {
		return nil, errors.New("the API's URL must be a URL such as https://HOST/client/v4")
	}
	if address, _ := netip.ParseAddr(base.Hostname()); base.Scheme != "https" && !address.IsLoopback() {
		return nil, errors.New("the API's URL must be https, unless its host is a loopback address, " +
			"because requests carry the API token")
	}
	if !zoneIDPattern.MatchString(zoneID) {
		return nil, errors.New("the zone must be a zone ID of 32 hex digits, not a domain name")
	}
	// Following a redirect can turn a write into a GET that appears to succeed.
	rejectRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Zone{
		base.JoinPath("zones", zoneID, "rulesets"),
		token,
		&http.Client{Timeout: callTimeout, CheckRedirect: rejectRedirect},
	}, nil
}

// ruleset keeps its rules as raw JSON, to preserve the fields that Rule lacks.
type ruleset struct {
	ID    string           `json:"id"`
	Rules []jsontext.Value `json:"rules"`
}

// sendRequest calls the rulesets API at path. The API responds to both reads and writes with the
// complete ruleset.
func (z *Zone) sendRequest(ctx context.Context, method string, body []byte, path ...string) (ruleset, error) {
	request, err := http.NewRequestWithContext(ctx, method, z.rulesetsURL.JoinPath(path...).String(),
		bytes.NewReader(body))
	if err != nil {
		return ruleset{}, err
	}
	request.Header.Set("Authorization", "Bearer "+z.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := z.client.Do(request)
	if err != nil {
		return ruleset{}, err
	}
	defer response.Body.Close()
	var envelope struct {
		Success bool    `json:"success"`
		Result  ruleset `json:"result"`
		Errors  []struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"errors"`
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, maxResponseBytes), &envelope)
	if err == nil && envelope.Success && response.StatusCode < http.StatusMultipleChoices {
		return envelope.Result, nil
	}
	cause := fmt.Sprintf("%s %s: %s", method, request.URL.Path, response.Status)
	for _, e := range envelope.Errors {
		cause += fmt.Sprintf("; error %d, %.300q", e.Code, e.Message)
	}
	switch {
	case err != nil:
		cause += ", and the body is not a Cloudflare API response"
	case response.StatusCode == http.StatusNotFound:
		return ruleset{}, fmt.Errorf("%w: %s", errNotFound, cause)
	}
	return ruleset{}, errors.New(cause)
}
