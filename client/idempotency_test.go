package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/quorumgate/quorumgate/client"
)

func TestAttemptsOfOneAdminWriteShareAnIdempotencyKey(t *testing.T) {
	keys := make(chan string, 16)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()
	admin, err := client.New(client.Config{Endpoints: []string{server.URL}, Token: "token"})
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	for _, explicitKey := range []string{"", "", "mine"} {
		if _, err := admin.Lift(client.WithIdempotencyKey(t.Context(), explicitKey), "rule"); err != nil {
			t.Fatal(err)
		}
	}
	close(keys)
	var sent []string
	for key := range keys {
		if key != "" { // Health probes have none.
			sent = append(sent, key)
		}
	}
	if len(sent) != 4 || sent[0] != sent[1] || sent[1] == sent[2] || sent[3] != "mine" {
		t.Errorf("keys %q, expected one twice, then another, then mine", sent)
	}
}
