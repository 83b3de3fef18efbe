// Command quorumgate runs the nodes of a rate-limiting cluster and administers it.
// The commands are in internal/cli.
package main

import (
	"os"

	"github.com/quorumgate/quorumgate/internal/cli"
)

func main() { os.Exit(cli.Run()) }
