.PHONY: build test lint format generate bench

build: ## Build ./quorumgate
	go build -o quorumgate ./cmd/quorumgate

test: ## Run every test; those that need nginx, Redis or a browser skip without them
	go test ./...

lint: ## Run the linters; needs golangci-lint
	golangci-lint run ./...
	go mod tidy -diff

format: ## Format the code and wrap long lines; needs golangci-lint
	golangci-lint fmt ./...

generate: ## Regenerate the command and setting references
	go generate ./internal/cli

bench: ## Run the headline benchmark against Redis; needs redis-server
	go run ./benchmarks/compare headline --rounds 6
