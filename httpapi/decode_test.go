package httpapi

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy/signals"
)

var requestSeeds = []string{
	`{"tenant_id":"t","principal_id":"p","request_id":"r","cost_units":5}`,
	` {"route":"chat", "model":"m", "session_id":"s", "api_key_id":"k", "authentication_receipt_sha256":"ab"} `,
	`{"tenant\u005fid":"\u00e9\n\"","principal_id":null}`, `{"body":{"n":1,"n":2}}`, `{"body":""}`, `{"body":"{}"}`,
	`{"cost_units":0}`, `{"cost_units":-1}`, `{"cost_units":1.0}`, `{"cost_units":"1"}`,
	`{"cost_units":9223372036854775808}`,
	`{"model":""}`, `{"model":"\ud800"}`, "{\"model\":\"\xff\"}", `{"model":1}`,
	`{"model":null,"model":"m"}`, `{"Model":"m"}`,
	`{"signals":{"asn":1,"verified_bot":false},"attributes":{"a":"b"}}`, `{"signals":{"ip":"a","ip":"b"}}`,
	`{"signals":""}`, `{"attributes":{"a":1}}`,
	`{}`, `{}{}`, `{"model"}`, `{"model":"m",}`, `{1:2}`, `[]`, `null`, `{`, ``,
}

// splitMembers returns the unparsed members of a JSON object, or nil if text is not one.
func splitMembers(text []byte) map[string]jsontext.Value {
	var raw map[string]jsontext.Value
	if json.Unmarshal(text, &raw, lenientOptions...) != nil {
		return nil
	}
	return raw
}

// unmarshalRequest is the reference implementation of requestDecoder: json.Unmarshal,
// followed by the checks that struct tags cannot express.
func unmarshalRequest(text []byte) (request api.ConsumeRequest, ok bool) {
	raw := splitMembers(text)
	if raw == nil {
		return request, false
	}
	// A body that is not a string stays unparsed, so it is replaced before the strict Unmarshal.
	strict, rawBody := slices.Clone(text), ""
	if body, isPresent := raw["body"]; isPresent && body.Kind() != '"' && body.Kind() != 'n' {
		rawBody, strict = string(body), replaceBodiesWithNull(text)
	}
	if json.Unmarshal(strict, &request, json.RejectUnknownMembers(true)) != nil {
		return request, false
	}
	request.Body += rawBody
	for name, value := range raw {
		isInvalidCost := name == "cost_units" && value.Kind() != 'n' && request.CostUnits <= 0
		if isInvalidCost || string(value) == `""` && name != "body" {
			return request, false
		}
	}
	return request, true
}

// replaceBodiesWithNull replaces each value of the member body, in a well-formed object, with null.
func replaceBodiesWithNull(text []byte) (replaced []byte) {
	tokens := jsontext.NewDecoder(bytes.NewReader(text), lenientOptions...)
	_, _ = tokens.ReadToken()
	copiedBytes := 0
	for tokens.PeekKind() == '"' {
		name, _ := tokens.ReadToken()
		isBody := name.String() == "body"
		if value, _ := tokens.ReadValue(); isBody {
			end := int(tokens.InputOffset())
			replaced, copiedBytes = append(append(replaced, text[copiedBytes:end-len(value)]...), "null"...), end
		}
	}
	return append(replaced, text[copiedBytes:]...)
}

func assertMatchesUnmarshal(t *testing.T, text []byte, decision admission.Decision) {
	t.Helper()
	decoded, ok := unmarshalRequest(text)
	expected := admission.Request{
		TenantID: decoded.TenantID, PrincipalID: decoded.PrincipalID, RequestID: decoded.RequestID,
		CostUnits: decoded.CostUnits, Route: decoded.Route, Model: decoded.Model, SessionID: decoded.SessionID,
		APIKeyID: decoded.APIKeyID, Reserve: decoded.Reserve, Body: decoded.Body, Attributes: decoded.Attributes,
		AuthenticationReceiptSHA256: decoded.AuthenticationReceiptSHA256, Signals: (*signals.Input)(decoded.Signals),
	}
	if ok != (decision.Err == nil) || ok && !reflect.DeepEqual(decision.Request, expected) {
		t.Fatalf("%q: actual %+v, %+v; expected %+v, accepted: %v", text, decision.Request, decision.Err, expected, ok)
	}
}

func FuzzDecodeOne(f *testing.F) {
	for _, seed := range requestSeeds {
		f.Add([]byte(seed))
	}
	var decoder requestDecoder // It is reused, as in the server.
	f.Fuzz(func(t *testing.T, text []byte) {
		decisions, err := decoder.decodeSingle(text, nil)
		if isWellFormed := jsontext.Value(text).IsValid(lenientOptions...); isWellFormed != (err == nil) {
			t.Fatalf("%q: actual %+v; well formed: %v", text, err, isWellFormed)
		}
		if err == nil {
			assertMatchesUnmarshal(t, text, decisions[0])
		}
	})
}

func FuzzDecodeBatch(f *testing.F) {
	for _, seed := range requestSeeds {
		f.Add([]byte(seed))
		f.Add([]byte(`{"requests":[` + seed + `,` + requestSeeds[0] + `]}`))
	}
	f.Add([]byte(`{"requests":[]}`))
	f.Add([]byte(`{"requests":null}`))
	var decoder requestDecoder
	f.Fuzz(func(t *testing.T, text []byte) {
		var expected []jsontext.Value
		var count int
		options := append(slices.Clone(lenientOptions), json.RejectUnknownMembers(true))
		ok := json.Unmarshal(text, &struct {
			Requests countedList `json:"requests"`
		}{countedList{&expected, &count}}, options...) == nil
		ok = ok && count == 1 && expected != nil && len(expected) <= api.MaxBatchRequests
		decisions, err := decoder.decodeBatch(text, nil)
		if ok != (err == nil) || ok && len(decisions) != len(expected) {
			t.Fatalf("%q: actual %d decisions, %+v; expected %d, accepted: %v",
				text, len(decisions), err, len(expected), ok)
		}
		for i := 0; ok && i < len(expected); i++ {
			assertMatchesUnmarshal(t, expected[i], decisions[i])
		}
	})
}

// countedList counts how often its member occurs.
type countedList struct {
	values *[]jsontext.Value
	count  *int
}

func (l *countedList) UnmarshalJSON(text []byte) error {
	*l.count++
	return json.Unmarshal(text, l.values, lenientOptions...)
}
