package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/version"
)

func newVersionCommand(app *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the program's version and the data format that it supports",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version    string `json:"version"`
				DataFormat int    `json:"data_format"`
				Go         string `json:"go"`
				Platform   string `json:"platform"`
			}{version.String(), fsm.MaxLevel, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return printData(app, cmd, build, func(w io.Writer) {
				fmt.Fprintf(w, "quorumgate %s (data format %d, %s, %s)\n",
					build.Version, build.DataFormat, build.Go, build.Platform)
			})
		},
	}
	app.addJSONFlag(cmd)
	return cmd
}
