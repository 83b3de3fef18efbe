// Command docgen writes commands.md and settings.md, the generated pages of the manual, to the directory that is its
// argument. `go generate ./internal/cli` runs it. It is a separate program so that the page templates are not linked
// into quorumgate.
package main

import (
	"bytes"
	"embed"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumgate/quorumgate/internal/cli"
	"github.com/quorumgate/quorumgate/internal/config"
)

//go:embed *.md.tmpl
var templateFiles embed.FS

var pageNames = []string{"commands.md", "settings.md"}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: docgen OUTPUT_DIRECTORY")
	}
	for _, pageName := range pageNames {
		page, err := renderPage(pageName)
		if err == nil {
			err = os.WriteFile(filepath.Join(os.Args[1], pageName), page, 0o644)
		}
		if err != nil {
			log.Fatalf("generating %s: %v", pageName, err)
		}
	}
}

// renderPage executes the template pageName+".tmpl".
func renderPage(pageName string) ([]byte, error) {
	templateName := pageName + ".tmpl"
	pageTemplate, err := template.New(templateName).Funcs(template.FuncMap{
		"listDescendants": listDescendants,
		"listFlags":       listFlags,
		"formatAnchor":    formatAnchor,
		"formatHelp":      formatHelp,
		"formatSentence":  formatSentence,
		"removeIndent":    removeIndent,
	}).ParseFS(templateFiles, templateName)
	if err != nil {
		return nil, err
	}
	var page bytes.Buffer
	err = pageTemplate.Execute(&page, map[string]any{"Root": cli.NewRootCommand(), "Settings": config.Settings})
	return page.Bytes(), err
}

// listDescendants returns the commands below parent in depth-first order.
func listDescendants(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		commands = append(append(commands, cmd), listDescendants(cmd)...)
	}
	return commands
}

// flagRow is one row of a table of flags. Every field is Markdown.
type flagRow struct{ Syntax, Default, Description string }

// listFlags returns a row for each flag that cmd defines. It omits the flags of `serve` that are node settings,
// because settings.md describes them.
func listFlags(cmd *cobra.Command) (rows []flagRow) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		isSetting := slices.ContainsFunc(config.Settings,
			func(s config.Setting) bool { return s.FlagName() == flag.Name })
		if isSetting && cmd.Name() == "serve" {
			return
		}
		valueName, usage := pflag.UnquoteUsage(flag)
		syntax := strings.TrimSpace("--" + flag.Name + " " + valueName)
		if flag.Shorthand != "" {
			syntax = "-" + flag.Shorthand + ", " + syntax
		}
		row := flagRow{Syntax: "`" + syntax + "`", Description: formatSentence(usage)}
		if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
			row.Default = "`" + flag.DefValue + "`"
		}
		rows = append(rows, row)
	})
	return rows
}

// formatAnchor returns the link target of the heading of cmd.
func formatAnchor(cmd *cobra.Command) string {
	return "#" + strings.ReplaceAll(cmd.CommandPath(), " ", "-")
}

// codePattern matches the parts of help text that are code: a quoted command or value, a flag, a variable or a "*".
var codePattern = regexp.MustCompile(`"[^"]+"|--[a-z-]*|\$[A-Z_]+|\*`)

// formatInline converts help text to one line of Markdown.
func formatInline(text string) string {
	return codePattern.ReplaceAllStringFunc(strings.Join(strings.Fields(text), " "), func(code string) string {
		return "`" + strings.Trim(code, `"`) + "`"
	})
}

// formatSentence converts a phrase of help text, such as the usage of a flag, to a Markdown sentence.
func formatSentence(phrase string) string {
	return formatInline(strings.ToUpper(phrase[:1])+phrase[1:]) + "."
}

// formatHelp converts the description of cmd to Markdown. An indented paragraph becomes a code block.
func formatHelp(cmd *cobra.Command) string {
	if cmd.Long == "" {
		return formatSentence(cmd.Short)
	}
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, paragraph := range paragraphs {
		if strings.HasPrefix(paragraph, "  ") {
			paragraphs[i] = fmt.Sprintf("```text\n%s\n```", removeIndent(paragraph))
		} else {
			paragraphs[i] = formatInline(paragraph)
		}
	}
	// Merge adjacent code blocks.
	return strings.ReplaceAll(strings.Join(paragraphs, "\n\n"), "```\n\n```text\n", "\n")
}

// removeIndent removes the two spaces by which help text indents each line of an example.
func removeIndent(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "  "), "\n  ", "\n")
}
