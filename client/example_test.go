package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/quorumgate/quorumgate/client"
)

func Example() {
	limiter, err := client.New(client.Config{
		Endpoints: []string{"http://127.0.0.1:7410", "http://127.0.0.1:7413", "http://127.0.0.1:7416"},
		Token:     os.Getenv("QUORUMGATE_TOKEN"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	verdict, err := limiter.Consume(
		context.Background(),
		client.Request{TenantID: "acme", PrincipalID: "alice", CostUnits: 500},
	)
	var denied *client.DeniedError
	switch {
	case err == nil:
		fmt.Println("allowed;", verdict.RemainingUnits, "left")
	case errors.As(err, &denied):
		fmt.Println("over the limit; retry in", denied.RetryAfter())
	default:
		fmt.Println("no verdict, so do not go ahead:", err)
	}
}

func ExampleClient_Middleware() {
	var (
		limiter      *client.Client
		chat         http.Handler
		authenticate func(*http.Request) (tenant, user string, ok bool)
	)
	limit := limiter.Middleware(func(r *http.Request) (client.Request, error) {
		tenant, user, ok := authenticate(r)
		if !ok {
			return client.Request{}, &client.Rejection{Status: http.StatusUnauthorized, Message: "Unknown API key."}
		}
		return client.Request{TenantID: tenant, PrincipalID: user, Route: "chat"}, nil
	})
	http.Handle("POST /v1/chat/completions", limit(chat))
}
