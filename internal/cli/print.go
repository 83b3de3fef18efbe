package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
)

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.jsonOutput, "json", false, "print the result as JSON")
}

// printData prints value as JSON if --json is set, and otherwise calls writeText.
func printData[T any](app *app, cmd *cobra.Command, value T, writeText func(w io.Writer)) error {
	var out bytes.Buffer
	if app.jsonOutput {
		if err := json.MarshalWrite(&out, value, jsontext.WithIndent("  "), json.Deterministic(true)); err != nil {
			return err
		}
		out.WriteByte('\n')
	} else {
		writeText(&out)
	}
	_, err := out.WriteTo(cmd.OutOrStdout())
	return err
}

// printTable prints rows with aligned columns.
func printTable(w io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
}
