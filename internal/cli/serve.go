package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/config"
	"github.com/quorumgate/quorumgate/internal/node"
)

const configVariable = config.EnvPrefix + "CONFIG"

func newServeCommand() *cobra.Command {
	var path *string
	cmd := &cobra.Command{
		Use:   "serve --config FILE",
		Short: "Run one node until it receives SIGINT or SIGTERM",
		Long: `Run one node until it receives SIGINT or SIGTERM.

Each setting is read from a flag, an environment variable or the settings file, in that order of
precedence. For example, the flag --api-bind corresponds to the variable QUORUMGATE_API_BIND and
to the key "bind" under "api" in the file.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(cmd, *path)
			if err != nil {
				return err
			}
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: settings.LogLevel}))
			return node.Run(cmd.Context(), settings, logger)
		},
	}
	cmd.Flags().SortFlags = false
	path = addConfigFlag(cmd)
	config.AddFlags(cmd.Flags())
	return cmd
}

func addConfigFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "node settings `file` (default $"+configVariable+")")
}

func loadSettings(cmd *cobra.Command, pathFlag string) (*config.Node, error) {
	path := cmp.Or(pathFlag, os.Getenv(configVariable))
	settings, err := config.Load(path, cmd.Flags())
	if err != nil && path == "" {
		return nil, errors.Join(err, errors.New(`no --config was given; "quorumgate init" writes a file for each node`))
	}
	return settings, err
}

// addDataDirFlag adds --data-dir to a command that reads a stopped node's data. loadSettings applies the flag.
func addDataDirFlag(cmd *cobra.Command) {
	cmd.Flags().String("data-dir", "", "data `directory` of the node, if it differs from the data_dir setting")
}
