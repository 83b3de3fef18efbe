package identity

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestRepeatedCookieIsServedUnlessCallersDiffer(t *testing.T) {
	f := newFixture(t, jwtProvider+"\n    cookie: session")
	ann, kim := firstKey.signToken(nil), firstKey.signToken(object{"sub": "kim"})
	expired, otherSession := firstKey.signToken(object{"sub": "kim", "exp": 1}), firstKey.signToken(object{"sid": "2"})
	for name, testCase := range map[string]struct {
		values        []string
		expectedError error
	}{
		"identical":       {slices.Repeat([]string{ann}, 20), nil},
		"expired first":   {[]string{expired, "", ann}, nil},
		"malformed last":  {[]string{ann, "junk"}, nil},
		"two sessions":    {[]string{ann, otherSession}, nil},
		"two callers":     {[]string{ann, kim}, ErrAmbiguous},
		"too many values": {append(strings.Split("12345678", ""), ann), ErrAmbiguous},
	} {
		actual, err := f.resolveHeader(
			http.Header{"Cookie": {"session=" + strings.Join(testCase.values, "; session=")}},
		)
		if !errors.Is(err, testCase.expectedError) || err == nil && actual.Principal != "ann" {
			t.Errorf("%s: actual %+v, %v, expected error %v", name, actual, err, testCase.expectedError)
		}
	}
}

func TestAudienceClaimReplacesAud(t *testing.T) {
	cognitoToken := firstKey.signToken(object{"aud": nil, "client_id": "api", "token_use": "access"})
	f := newFixture(t, jwtProvider)
	f.assertOutcome(cognitoToken, "anonymous")
	f.setProviders(strings.Replace(jwtProvider, "audience: api", "audience: api, audience_claim: client_id", 1))
	f.assertOutcome(cognitoToken, "ann")
	f.assertOutcome(firstKey.signToken(object{"client_id": "other"}), "anonymous")
	if f.policy.MinLevel != 2 {
		t.Errorf("MinLevel is %d, expected 2", f.policy.MinLevel)
	}
}

func TestSingleElementListIsAnIdentifier(t *testing.T) {
	f := newFixture(t, jwtProvider)
	f.assertOutcome(firstKey.signToken(object{"org": object{"id": []string{"acme"}}}), "ann")
	f.assertOutcome(firstKey.signToken(object{"org": []object{{"id": 7}}}), "ann")
	f.assertOutcome(firstKey.signToken(object{"org": object{"id": []string{"acme", "other"}}}), "anonymous")
	f.assertOutcome(firstKey.signToken(object{"iss": []string{"login"}}), "anonymous")
}

func TestIssuerTemplateIsFilledFromTenantID(t *testing.T) {
	const (
		template   = "https://login.example.com/{tenantid}/v2.0"
		workID     = "aaaabbbb-0000-cccc-1111-dddd2222eeee"
		consumerID = "9188040d-6c67-4c5b-b112-36a304b66dad"
	)
	formatIssuer := func(tenantID string) string { return strings.Replace(template, "{tenantid}", tenantID, 1) }
	sharedKey, consumerKey := newEd25519Signer(3, "shared"), newEd25519Signer(4, "consumer")
	must(0, sharedKey.key.Set("issuer", template))
	must(0, consumerKey.key.Set("issuer", formatIssuer(consumerID)))
	f := newFixture(t, strings.Replace(jwtProvider, "issuer: login", fmt.Sprintf("issuer: %q", template), 1))
	f.publishKeys(sharedKey, consumerKey)

	f.assertOutcome(sharedKey.signToken(object{"iss": formatIssuer(workID), "tid": workID}), "ann")
	f.assertOutcome(consumerKey.signToken(object{"iss": formatIssuer(consumerID), "tid": consumerID}), "ann")
	f.assertOutcome(consumerKey.signToken(object{"iss": formatIssuer(workID), "tid": workID}), "anonymous")
	f.assertOutcome(sharedKey.signToken(object{"iss": formatIssuer(workID), "tid": consumerID}), "anonymous")
	f.assertOutcome(sharedKey.signToken(object{"iss": formatIssuer("common"), "tid": "common"}), "anonymous")
	f.assertOutcome(sharedKey.signToken(object{"iss": template}), "anonymous")
}

func TestRefreshTokenDoesNotVerify(t *testing.T) {
	f := newFixture(t, jwtProvider+introspectionProvider)
	f.assertOutcome(firstKey.signToken(object{"typ": "Refresh"}), "anonymous")
	for claim, expected := range map[string]string{
		`"token_use": "access_token"`:   "ann",
		`"token_use": "refresh_token"`:  "anonymous",
		`"token_type": "refresh_token"`: "anonymous",
		`"typ": "Offline"`:              "anonymous",
	} {
		f.setResponse(http.StatusOK, `{"active": true, "sub": "ann", "aud": "api", `+claim+`}`)
		f.assertOutcome(claim, expected)
	}
}

func TestRejectionsAreCountedAndLoggedWithoutToken(t *testing.T) {
	otherProvider := strings.ReplaceAll(jwtProvider, "login", "other")
	f := newFixture(t, otherProvider+jwtProvider)
	var actual []string
	f.resolver.observeRejection = func(providerName, reason string) { actual = append(actual, providerName+" "+reason) }
	f.assertOutcome(firstKey.signToken(nil), "ann")
	if len(actual) > 0 || f.log.String() != "" {
		t.Fatalf("a valid token was reported: %v, log %q", actual, &f.log)
	}
	for expected, token := range map[string]string{
		"login audience":                   firstKey.signToken(object{"aud": "web"}),
		"login expired":                    firstKey.signToken(object{"exp": 1}),
		"login no_expiry":                  firstKey.signToken(object{"exp": nil}),
		"login not_yet_valid":              firstKey.signToken(object{"nbf": startUnix + 3600}),
		"login identity_claims":            firstKey.signToken(object{"org": nil}),
		"login signature":                  secondKey.signToken(nil),
		"other issuer, login issuer":       firstKey.signToken(object{"iss": "login/"}),
		"other malformed, login malformed": "sk-wrong",
	} {
		for range 3 {
			actual = nil
			if f.assertOutcome(token, "anonymous"); strings.Join(actual, ", ") != expected {
				t.Errorf("actual rejections %q, expected %q", actual, expected)
			}
		}
		line := "provider=login reason=" + expected[strings.LastIndex(expected, " ")+1:] + " "
		if log := f.log.String(); strings.Count(log, line) != 1 || strings.Contains(log, token) {
			t.Errorf("expected one line with %q and no token in the log:\n%s", line, log)
		}
	}
}

func TestExplainRejectionPrefersIssuer(t *testing.T) {
	f := newFixture(t, strings.ReplaceAll(jwtProvider, "login", "other")+jwtProvider)
	for token, expected := range map[string]string{
		firstKey.signToken(object{"aud": "web"}): `provider "login" rejected the token (audience)`,
		"sk-wrong":                               "",
	} {
		f.assertOutcome(token, "anonymous")
		if actual, _, _ := strings.Cut(
			f.resolver.ExplainRejection(f.policy, newBearerHeader(token)),
			":",
		); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}
