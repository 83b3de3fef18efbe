package policy

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/runenames"
)

// quotedOrCommentPattern matches the quoted scalars and the comment of one line.
var quotedOrCommentPattern = regexp.MustCompile(`"(\\.|[^"\\])*"|\B'[^']*'|(^|[ \t])#.*`)

// checkPastedCharacters returns an error for the first character, outside comments,
// that a web page or word processor substitutes for ASCII or inserts invisibly. YAML
// reads it as part of a key or value, which is then invalid or never matches.
func checkPastedCharacters(text []byte) error {
	lineNumber := 0
	for line := range strings.Lines(string(text)) {
		lineNumber++
		if !strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII }) {
			continue
		}
		spans, column := quotedOrCommentPattern.FindAllStringIndex(line, -1), 0
		for offset, r := range line {
			column++
			for len(spans) > 0 && spans[0][1] <= offset {
				spans = spans[1:]
			}
			isQuoted := len(spans) > 0 && spans[0][0] <= offset
			if isQuoted && !strings.ContainsRune(`"'`, rune(line[spans[0][0]])) {
				break // The rest of the line is a comment.
			}
			if correction := findCorrection(r, isQuoted); correction != "" {
				return fmt.Errorf(`line %d: column %d has the character %U (%s): %s or, if intended, write %+q`,
					lineNumber, column, r, strings.ToLower(runenames.Name(r)), correction, string(r))
			}
		}
	}
	return nil
}

// findCorrection returns "" for an acceptable character. In a quoted scalar, that
// includes punctuation that can be told apart from ASCII on a screen.
func findCorrection(r rune, isQuoted bool) string {
	const (
		hyphens = "\u2010\u2011\u2012\u2212"
		dashes  = "\u2013\u2014\u2015"
		quotes  = "\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\u00ab\u00bb\u2032\u2033"
		// The full-width forms of ASCII characters are fullWidthOffset above it.
		fullWidthOffset = 0xfee0
	)
	switch {
	case r <= unicode.MaxASCII:
		return ""
	case unicode.Is(unicode.Zs, r):
		return "replace it with an ordinary space"
	case unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Cc, unicode.Other_Default_Ignorable_Code_Point):
		return "delete it"
	case strings.ContainsRune(hyphens, r), !isQuoted && strings.ContainsRune(dashes, r):
		return "replace it with -"
	case isQuoted:
		return ""
	case strings.ContainsRune(quotes, r):
		return "replace it with an ASCII quotation mark"
	case r == '\u2026':
		return "replace it with the text that it stands for"
	case strings.ContainsRune(`:,#"'[]{}/-*`, r-fullWidthOffset),
		r > fullWidthOffset && unicode.Is(unicode.Latin, r) && r-fullWidthOffset <= unicode.MaxASCII:
		return "replace it with " + string(r-fullWidthOffset)
	}
	return ""
}

// nonYAMLLinePattern matches a line of Markdown or JavaScript around a pasted document.
var nonYAMLLinePattern = regexp.MustCompile("(?m)^[ \t]*(```|//|/\\*)")

// checkNonYAMLLines returns an error for the first line that matches nonYAMLLinePattern.
func checkNonYAMLLines(text []byte) error {
	span := nonYAMLLinePattern.FindSubmatchIndex(text)
	if span == nil {
		return nil
	}
	lineNumber := bytes.Count(text[:span[0]], []byte("\n")) + 1
	if text[span[2]] == '`' {
		return fmt.Errorf("line %d: a Markdown code fence (```) is not YAML or JSON; delete the line", lineNumber)
	}
	return fmt.Errorf("line %d: a comment must start with #, not %s", lineNumber, text[span[2]:span[3]])
}
