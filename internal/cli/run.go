package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/quorumgate/quorumgate/client"
)

// Exit codes. Code 2 is unused because the Go runtime exits with it on a panic.
const (
	exitOK = 0
	// exitFailure is invalid usage, invalid input, or any failure without a more specific code.
	exitFailure = 1
	// exitDenied is the verdict FAIL.
	exitDenied = 3
	// exitUnavailable is the outcome ERROR.
	exitUnavailable = 4
)

// Run executes the command in os.Args, and returns the exit code.
func Run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal cancels ctx for a graceful shutdown. stop then restores the default handler, so that a
	// second signal kills the process.
	context.AfterFunc(ctx, stop)

	app := &app{}
	err := newRootCommand(app).ExecuteContext(ctx)
	if err == nil {
		return exitOK
	}
	if _, ok := errors.AsType[*client.DeniedError](err); ok {
		return exitDenied // The command has printed the verdict.
	}
	fmt.Fprintf(os.Stderr, "quorumgate: %v%s\n", err, app.suggestRemedy(err))
	if _, ok := errors.AsType[*client.UnavailableError](err); ok {
		return exitUnavailable
	}
	return exitFailure
}
