package csvimport

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// corruptedForms are the forms into which spreadsheets and database exports convert identifiers.
var corruptedForms = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`^-?\d([.,]\d+)?[Ee][+-]\d+$`), "a number in scientific notation, which has lost digits"},
	{
		regexp.MustCompile(`^-?(\d+[.,]0+|\d{1,3}([,.' \x{a0}\x{202f}]\d{3})([.,]\d+)?|` +
			`\d{1,3}([,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?)$`),
		"a formatted number",
	},
	{
		regexp.MustCompile(`^(#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)|NULL|\\N|N/A|NaN)$`),
		"a placeholder for a missing value",
	},
	{regexp.MustCompile(`^['=]`), "a formula, or text escaped with a leading apostrophe"},
}

// trimCell removes surrounding whitespace, and the byte-order marks and zero-width spaces common in pasted text.
func trimCell(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

// parseCell returns the value of cell, or an error if it matches one of corruptedForms. It unwraps ="TEXT", the
// spreadsheet syntax for a literal string, to TEXT. The caller prefixes the error with the column name.
func parseCell(cell string) (string, error) {
	if !utf8.ValidString(cell) || strings.ContainsRune(cell, utf8.RuneError) {
		return "", errors.New("is not UTF-8; save the file as CSV UTF-8")
	}
	if text, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(text, `"`) {
		return strings.ReplaceAll(text[:len(text)-1], `""`, `"`), nil
	}
	for _, form := range corruptedForms {
		if form.pattern.MatchString(cell) {
			return "", fmt.Errorf(`looks like %s; export the column as text or, if the value is correct, `+
				`write it as "=""TEXT"""`, form.cause)
		}
	}
	return cell, nil
}
