package csvimport

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	separators = ",;\t|"
	// The header must be within the first maxHeaderLine lines, and at most maxHeaderBytes long.
	maxHeaderLine  = 50
	maxHeaderBytes = 64 << 10
	unknownColumn  = -1
)

type header struct {
	line      int
	separator rune
	// names are the column names as written in the file. columnIndexes[i] is the index of names[i] in
	// Format.Columns, or unknownColumn.
	names         []string
	columnIndexes []int
}

// findHeader returns the first line of text that contains every required column name, trying each separator, and
// the text after that line.
func (f *Format) findHeader(text string) (fileHeader *header, rest string, err error) {
	for lineNumber := 1; lineNumber <= maxHeaderLine && text != ""; lineNumber++ {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		if len(line) > maxHeaderBytes {
			continue
		}
		for _, separator := range separators {
			names, _ := newReader(line, separator).Read() // A line that fails to parse has no names.
			fileHeader := &header{line: lineNumber, separator: separator}
			for _, name := range names {
				fileHeader.names = append(fileHeader.names, trimCell(name))
				fileHeader.columnIndexes = append(fileHeader.columnIndexes, f.findColumnIndex(name))
			}
			if f.isHeader(fileHeader) {
				return fileHeader, text, f.validateHeader(fileHeader)
			}
		}
	}
	return nil, "", fmt.Errorf(
		"no header: the file must be CSV, and one of its first %d lines must name the columns %s",
		maxHeaderLine, f.describeColumns())
}

func (f *Format) findColumnIndex(name string) int {
	name = normalizeName(name)
	return slices.IndexFunc(f.Columns, func(c Column) bool {
		return normalizeName(c.Name) == name ||
			slices.ContainsFunc(c.Aliases, func(alias string) bool { return normalizeName(alias) == name })
	})
}

func (f *Format) isHeader(fileHeader *header) bool {
	for i, column := range f.Columns {
		if column.Required && !slices.Contains(fileHeader.columnIndexes, i) {
			return false
		}
	}
	return true
}

func (f *Format) validateHeader(fileHeader *header) error {
	for i, column := range fileHeader.columnIndexes {
		switch firstIndex := slices.Index(fileHeader.columnIndexes, column); {
		case column != unknownColumn && firstIndex < i:
			return fmt.Errorf("line %d: the columns %q and %q both map to %s; remove one",
				fileHeader.line, fileHeader.names[firstIndex], fileHeader.names[i], f.Columns[column].Name)
		case column == unknownColumn && fileHeader.names[i] != "" && !f.IgnoreUnknownColumns:
			return fmt.Errorf("line %d: %w %.40q; the columns are %s",
				fileHeader.line, ErrUnknownColumn, fileHeader.names[i], f.describeColumns())
		}
	}
	return nil
}

func (f *Format) describeColumns() string {
	names := make([]string, len(f.Columns))
	for i, column := range f.Columns {
		if names[i] = column.Name; column.Required {
			names[i] += " (required)"
		}
	}
	return strings.Join(names, ", ")
}

// isRepeatedBy reports whether record is a copy of the header, as occurs when two files are concatenated.
func (h *header) isRepeatedBy(record []string) bool {
	return slices.EqualFunc(h.names, record,
		func(name, cell string) bool { return strings.EqualFold(name, trimCell(cell)) })
}

func normalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}
