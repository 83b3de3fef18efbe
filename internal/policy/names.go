package policy

import (
	"errors"
	"fmt"
	"regexp"
	"unicode"
	"unicode/utf8"
)

// MaxIdentifierBytes is the maximum length of an identifier, such as a tenant, principal or request
// ID.
const MaxIdentifierBytes = 256

// CheckIdentifier accepts 1 to MaxIdentifierBytes bytes of UTF-8 without control characters. The
// error text is meant to follow a field name ("tenant_id must not be empty"), and never includes s.
func CheckIdentifier(s string) error {
	if s == "" {
		return errors.New("must not be empty")
	}
	if len(s) > MaxIdentifierBytes {
		return fmt.Errorf("must be at most %d bytes, not %d", MaxIdentifierBytes, len(s))
	}
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return checkCharacters(s[i:])
		}
	}
	return nil
}

func checkCharacters(s string) error {
	if !utf8.ValidString(s) {
		return errors.New("must be valid UTF-8")
	}
	for _, r := range s {
		if unicode.IsControl(r) {
			return fmt.Errorf("must not contain the control character %U", r)
		}
	}
	return nil
}

// Names are used unescaped in HTTP headers and metric labels.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func checkName(s string) error {
	if !namePattern.MatchString(s) {
		return fmt.Errorf("%.70q is not a valid name: use 1 to 64 ASCII letters, digits, '.', '_' or '-', "+
			"starting with a letter or digit", s)
	}
	return nil
}

// readUniqueName reads a name, rejects it if it is in usedNames, and adds it to usedNames.
func (v value) readUniqueName(usedNames map[string]bool) string {
	name := v.readName()
	if usedNames[name] {
		v.reportErrorf("the name %q is used twice", name)
	}
	usedNames[name] = true
	return name
}
