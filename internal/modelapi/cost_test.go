package modelapi

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy"
)

const defaultUnits = 5000

// newTestRoute returns a route that charges one unit per 100 input bytes and one per output token.
func newTestRoute(api policy.API) *policy.Route {
	return &policy.Route{Name: api.String(), CostUnits: defaultUnits, CostRule: &policy.CostRule{
		API: api, BytesPerToken: 100, InputWeight: policy.UnitWeight, OutputWeight: policy.UnitWeight, PerToolUnits: 10,
	}}
}

func mustEstimate(t *testing.T, route *policy.Route, body string) Estimate {
	t.Helper()
	estimate, err := EstimateCost(route, Body{Bytes: []byte(body)})
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return estimate
}

func TestEstimateCostForEachAPI(t *testing.T) {
	for api, costs := range map[policy.API]map[string]int64{
		policy.OpenAIChat: {
			``:                   defaultUnits,
			`{}`:                 defaultUnits,
			`{"n":3}`:            3 * defaultUnits,
			`{"max_tokens":100}`: 101,
			`{"max_completion_tokens":100,"max_tokens":null,"n":3}`:   301,
			`{"max_completion_tokens":1,"max_tokens":100,"n":null}`:   101,
			`{"max_tokens":100,"tools":[{},{}],"functions":[{}]}`:     131,
			`{"max_tokens":100,"messages":[{"max_tokens":9,"n":9}]}`:  101,
			"\ufeff" + `{"max_tokens":100,"user":"\ud83d","n":0}`:     101,
			`{"max_tokens":100,"max_tokens":1}`:                       101,
			`{"max_tokens":1,"max_tokens":100,"n":2,"n":1}`:           201,
			`{"max_tokens":1,"MAX_TOKENS":100,"N":2}`:                 201,
			`{"max_tokens":1,"maxTokens":100}`:                        101,
			`{"max_tokens":1,"max_to` + "\u212aen\u017f" + `":100}`:   101,
			`{"max_tokens":1,"max\u005ftokens":100,"\u006e":2}`:       201,
			`{"max_tokens":1,"max_tokens\u0000x":100}`:                101,
			`{"max_tokens":1,"n_predict":100,"best_of":2}`:            201,
			`{"max_tokens":" 1_00 ","n":"2"}`:                         201,
			`{"max_tokens":99.1,"n":0.2e1}`:                           201,
			`{"MAX_TOKENS":1}`:                                        defaultUnits,
			`{"MAX_TOKENS":9000}`:                                     9001,
			`{"max_output_tokens":1}`:                                 defaultUnits,
			`{"max_tokens":1,"Max_Tokens":null}`:                      defaultUnits,
			`{"max_tokens":0}`:                                        defaultUnits,
			`{"max_tokens":0.5}`:                                      defaultUnits,
			`{"max_tokens":1,"max_completion_tokens":-1}`:             defaultUnits,
			`{"max_tokens":1e999}`:                                    bucket.MaxUnits,
			`{"max_tokens":18446744073709551617}`:                     bucket.MaxUnits,
			`{"max_tokens":4294967296,"n":4294967296,"tools":[{},1]}`: bucket.MaxUnits,
		},
		policy.OpenAICompletions: {
			`{"prompt":"a","max_tokens":100}`:                         101,
			`{"prompt":["a","b"],"max_tokens":100,"n":2,"best_of":3}`: 601,
			`{"prompt":[1,2,3],"max_tokens":100}`:                     104,
			`{"prompt":[[1,2],[3]],"max_tokens":100}`:                 204,
			`{"prompt":["a","b"],"max_completion_tokens":1}`:          2 * defaultUnits,
		},
		policy.OpenAIResponses: {
			`{"input":[{"role":"user"}],"max_output_tokens":100,"conversation":null}`: 101,
			`{"max_tokens":100}`: defaultUnits,
			`{"max_output_tokens":100,"previous_response_id":"r"}`: defaultUnits,
			`{"max_output_tokens":100,"conversation":{"id":"c"}}`:  defaultUnits,
			`{"max_output_tokens":100,"prompt":{"id":"p"}}`:        defaultUnits,
		},
		policy.OpenAIEmbeddings: {
			`{"input":"` + strings.Repeat("a", 1000) + `"}`:       11,
			`{"input":[[` + strings.Repeat("1,", 999) + `1]]}`:    1001,
			`{"input":"` + strings.Repeat("a", 1_000_000) + `" }`: 10_001,
		},
		policy.AnthropicMessages: {
			`{"max_tokens":100,"tools":[{}]}`: 111,
			`{"max_tokens":0}`:                1,
			`{"max_tokens":-1}`:               defaultUnits,
			`{"max_completion_tokens":1}`:     defaultUnits,
		},
	} {
		for body, expected := range costs {
			if actual := mustEstimate(t, newTestRoute(api), body).Units; actual != expected {
				t.Errorf("%s %.80s costs %d, expected %d", api, body, actual, expected)
			}
		}
	}
}

func TestModelWeights(t *testing.T) {
	route := newTestRoute(policy.OpenAIChat)
	route.CostRule.InputWeight, route.CostRule.OutputWeight = 250, 2000
	route.CostRule.Models = map[string]policy.Weight{"small": 100, "large": 5000}
	for body, expected := range map[string]Estimate{
		`{"model":"small","max_tokens":100}`:              {Model: "small", Units: 21},
		`{"model":"l\u0061rge","max_tokens":100}`:         {Model: "large", Units: 1002},
		`{"model":"new","max_tokens":100}`:                {Model: "new", Units: defaultUnits},
		`{"model":"new","max_tokens":1000}`:               {Model: "new", Units: 10_002},
		`{"model":"SMALL","max_tokens":100}`:              {Model: "small", Units: defaultUnits},
		`{"Model":"small","max_tokens":100}`:              {Units: defaultUnits},
		`{"model":"small","model":null,"max_tokens":100}`: {Units: defaultUnits},
		`{"max_tokens":100}`:                              {Units: defaultUnits},
	} {
		expected.Route = route
		if actual := mustEstimate(t, route, body); actual != expected {
			t.Errorf("%s: actual %+v, expected %+v", body, actual, expected)
		}
	}
}

func compress[W io.WriteCloser](newWriter func(io.Writer) W, text string) string {
	var out bytes.Buffer
	writer := newWriter(&out)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return out.String()
}

func TestCompressionDoesNotChangeCost(t *testing.T) {
	route, body := newTestRoute(policy.OpenAIChat), `{"user":"`+strings.Repeat("a", 9000)+`","max_tokens":9000}`
	for _, c := range [][2]string{
		{"GZIP", compress(gzip.NewWriter, body)},
		{"gzip", compress(gzip.NewWriter, body[:20]) + compress(gzip.NewWriter, body[20:])},
		{"deflate", compress(zlib.NewWriter, body)},
	} {
		actual, err := EstimateCost(
			route,
			Body{
				[]byte(c[1]),
				http.Header{"Content-Encoding": {c[0]}, "Content-Type": {`application/json; charset="UTF-8"`}},
			},
		)
		if err != nil || actual.Units != 9091 {
			t.Errorf("%s: actual %+v, %v", c[0], actual, err)
		}
	}
}

func TestEstimateCostRejectsInvalidBodies(t *testing.T) {
	check := func(body string, header http.Header, expected error) {
		t.Helper()
		_, err := EstimateCost(newTestRoute(policy.OpenAIChat), Body{[]byte(body), header})
		if !errors.Is(err, expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80q: actual %v, expected %v", body, err, expected)
		}
	}
	for _, body := range []string{
		` `, `[]`, `null`, `{"max_tokens":1`, `{"secret":NaN}`, `{"max_tokens":1}{"max_tokens":9}`, `{"n":1,}`,
		`{"tools":[{},`, `{"input":[[1,`,
		`{"n":-1}`, `{"n":true}`, `{"n":[9]}`, `{"max_tokens":"secret"}`, `{"max_tokens":"NaN"}`,
		`{"n":1` + strings.Repeat("0", 900) + `e-899}`,
		`{"model":"a","MODEL":"b"}`, `{"model":1}`, `{"model":"a\n"}`, "{\x00}\x00",
		`{"a":` + strings.Repeat("[", 100_000),
		compress(gzip.NewWriter, `{}`),
	} {
		check(body, nil, ErrMalformedBody)
	}
	zipped := http.Header{"Content-Encoding": {"gzip"}}
	check(`{}`, zipped, ErrMalformedBody)
	check(compress(gzip.NewWriter, strings.Repeat(" ", MaxDecompressedBytes+1)), zipped, ErrBodyTooLarge)
	check(strings.Repeat(" ", MaxBodyBytes+1), nil, ErrBodyTooLarge)
	check(`{}`, http.Header{"Content-Encoding": {"br"}}, ErrUnsupportedEncoding)
	check(`{}`, http.Header{"Content-Encoding": {"identity", "gzip"}}, ErrUnsupportedEncoding)
	check(`{}`, http.Header{"Content-Type": {"application/json; CHARSET=utf-7"}}, ErrUnsupportedEncoding)
}

func TestFindHighestCost(t *testing.T) {
	unmatched := &policy.Route{CostUnits: 700, RequireIdentity: true}
	fixed := &policy.Route{Name: "fixed", CostUnits: 500}
	limited := &policy.Route{Name: "limited", CostUnits: 1, HasLimits: true}
	chat := newTestRoute(policy.OpenAIChat)
	for _, c := range []struct {
		routes   []*policy.Route
		body     string
		expected Estimate
	}{
		{[]*policy.Route{fixed}, `not JSON`, Estimate{fixed, 500, "", false}},
		{[]*policy.Route{fixed, chat}, `{"max_tokens":900}`, Estimate{chat, 901, "", false}},
		{[]*policy.Route{fixed, chat}, `{"max_tokens":9,"model":"m"}`, Estimate{fixed, 500, "m", false}},
		{[]*policy.Route{unmatched, fixed}, ``, Estimate{fixed, 700, "", true}},
		{[]*policy.Route{fixed, limited, chat}, ``, Estimate{limited, defaultUnits, "", false}},
	} {
		if actual, err := FindHighestCost(c.routes, Body{Bytes: []byte(c.body)}); actual != c.expected || err != nil {
			t.Errorf("%s: actual %+v, %v, expected %+v", c.body, actual, err, c.expected)
		}
	}
}

// encoding/json models two servers, one with case-insensitive keys and one with exact keys. The
// cost must cover the tokens that either would generate.
func FuzzCostCoversRequestedTokens(f *testing.F) {
	for _, seed := range []string{
		`{"max_tokens":10,"n":2}`, `{"MAX_TOKENS":7,"max_tokens":null,"N":3}`,
		`{"model":"m","prompt":[[1],"a"],"tools":[{}],"max\u005ftokens":1e2}`,
	} {
		f.Add([]byte(seed))
	}
	route := newTestRoute(policy.OpenAIChat)
	f.Fuzz(func(t *testing.T, body []byte) {
		estimate, err := EstimateCost(route, Body{Bytes: body})
		if err != nil {
			return
		}
		if estimate.Units < 1 || estimate.Units > bucket.MaxUnits {
			t.Fatalf("cost %d", estimate.Units)
		}
		check := func(maxTokens, n float64) {
			if maxTokens < 1 {
				maxTokens = defaultUnits
			}
			if requestedTokens := min(maxTokens*max(n, 1), bucket.MaxUnits); float64(estimate.Units) < requestedTokens {
				t.Errorf("cost %d, but a server would generate %v tokens", estimate.Units, requestedTokens)
			}
		}
		var folded struct {
			MaxTokens  float64 `json:"max_tokens"`
			Completion any     `json:"max_completion_tokens"`
			N          float64 `json:"n"`
		}
		var exact map[string]any
		if json.Unmarshal(body, &folded) != nil || json.Unmarshal(body, &exact) != nil || folded.Completion != nil {
			return
		}
		check(folded.MaxTokens, folded.N)
		maxTokens, _ := exact["max_tokens"].(float64)
		n, _ := exact["n"].(float64)
		check(maxTokens, n)
	})
}

func BenchmarkChat100KB(b *testing.B) {
	message := `{"role":"user","content":"` + strings.Repeat(`A line of an ordinary prompt, \"quoted\" in part.\n`,
		20) + `"},`
	body := Body{
		Bytes: []byte(
			`{"model":"m","messages":[` + strings.Repeat(message, 100_000/len(message)) + `{}],"max_tokens":100}`,
		),
	}
	route := newTestRoute(policy.OpenAIChat)
	b.SetBytes(int64(len(body.Bytes)))
	for b.Loop() {
		if _, err := EstimateCost(route, body); err != nil {
			b.Fatal(err)
		}
	}
}

func TestInvalidBodyCostsDefaultOnlyOnAlias(t *testing.T) {
	p, err := policy.Parse([]byte(`version: 1
tiers: [{name: free, limits: [{name: base, capacity: 1000, refill: 1/s}]}]
routes: [{name: messages, match: {path: /v1/messages}, cost: {api: anthropic_messages, default: 500}}]`))
	if err != nil {
		t.Fatal(err)
	}
	for _, testCase := range []struct {
		path, body    string
		expectedUnits int64
		expectedError error
	}{
		{"/messages", "subject=hi", 500, nil},
		{"/messages", `{"max_tokens":900}`, 905, nil},
		{"/v1/messages", "subject=hi", 0, ErrMalformedBody},
		{"/v1/messages/", "subject=hi", 0, ErrMalformedBody},
	} {
		routes := p.FindReachableRoutes(policy.Request{Method: "POST", Host: "h", URI: testCase.path})
		actual, err := FindHighestCost(routes, Body{Bytes: []byte(testCase.body)})
		if actual.Units != testCase.expectedUnits || !errors.Is(err, testCase.expectedError) {
			t.Errorf("%+v: actual cost %d, error %v", testCase, actual.Units, err)
		}
	}
}
