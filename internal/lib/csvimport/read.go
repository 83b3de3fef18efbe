package csvimport

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the maximum size of a file after conversion to UTF-8.
const MaxBytes = 64 << 20

// ErrUnknownColumn is wrapped by the error for a column that is not in the Format.
var ErrUnknownColumn = errors.New("unknown column")

// Column is an expected column. Names are compared case-insensitively, ignoring everything except letters and
// digits.
type Column struct {
	Name    string
	Aliases []string
	// Required columns must be in the header and non-empty in every row.
	Required bool
}

// Format describes a table. At least one column must be required, because the required names distinguish the
// header from a title row.
type Format struct {
	Columns []Column
	MaxRows int
	// IgnoreUnknownColumns should be set only at the user's request: a misspelled column, or one such as
	// "revoked", may change the meaning of a row.
	IgnoreUnknownColumns bool
}

// Row has a cell for each of the Format's columns, in their order.
type Row struct {
	Line  int
	Cells []string
}

// Read parses file and returns the rows after the header. It returns an error if there are none.
func Read(file io.Reader, format Format) ([]Row, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the file exceeds the limit of %d MiB; split it", MaxBytes>>20)
	}
	fileHeader, rest, err := format.findHeader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	if err != nil {
		return nil, err
	}
	var rows []Row
	for reader := newReader(rest, fileHeader.separator); ; {
		record, err := reader.Read()
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", fileHeader.line+parseErr.StartLine, parseErr.Err)
		}
		if err != nil {
			break
		}
		if isBlank(record) || fileHeader.isRepeatedBy(record) {
			continue
		}
		if len(rows) == format.MaxRows {
			return nil, fmt.Errorf("the file exceeds the limit of %d rows; split it", format.MaxRows)
		}
		line, _ := reader.FieldPos(0)
		row := Row{Line: fileHeader.line + line}
		if row.Cells, err = format.parseRecord(record, fileHeader); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.Line, err)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("there are no rows below the header on line %d", fileHeader.line)
	}
	return rows, nil
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator, -1
	// With a tab separator, trimming would remove the separator before an empty cell.
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func isBlank(record []string) bool { return trimCell(strings.Join(record, "")) == "" }

func (f *Format) parseRecord(record []string, fileHeader *header) ([]string, error) {
	cells := make([]string, len(f.Columns))
	for i, raw := range record {
		switch raw = trimCell(raw); {
		case raw == "":
		case i >= len(fileHeader.names), fileHeader.names[i] == "" && !f.IgnoreUnknownColumns:
			return nil, fmt.Errorf("cell %d has no column name; a value that contains %q must be quoted",
				i+1, fileHeader.separator)
		case fileHeader.columnIndexes[i] != unknownColumn:
			var err error
			if cells[fileHeader.columnIndexes[i]], err = parseCell(raw); err != nil {
				return nil, fmt.Errorf("%s %w", f.Columns[fileHeader.columnIndexes[i]].Name, err)
			}
		}
	}
	for i, column := range f.Columns {
		if column.Required && cells[i] == "" {
			return nil, fmt.Errorf("%s is empty", column.Name)
		}
	}
	return cells, nil
}
