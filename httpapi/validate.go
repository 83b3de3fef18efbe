package httpapi

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/quorumgate/quorumgate/internal/admission"
	"github.com/quorumgate/quorumgate/internal/policy"
)

func validateIdentifier(field, value string) error {
	if err := policy.CheckIdentifier(value); err != nil {
		return admission.NewInputError("%s %v", field, err)
	}
	return nil
}

// validateListLength requires that the array in field has from 1 to maxLength elements.
func validateListLength(field string, length, maxLength int) error {
	switch {
	case length == 0:
		return admission.NewInputError("%s must hold at least one element", field)
	case length > maxLength:
		return admission.NewError(admission.CodeRequestTooLarge,
			"%s has %d elements, more than the limit of %d", field, length, maxLength)
	}
	return nil
}

// parseBoundedInt parses the value of a parameter as an integer from 1 to maxValue.
func parseBoundedInt(name, text string, maxValue int) (int, error) {
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 || value > maxValue {
		return 0, admission.NewInputError("%s must be a whole number from 1 to %d, not %.64q", name, maxValue, text)
	}
	return value, nil
}

// parseQuery rejects unknown and repeated parameters, because ignoring a filter would select other callers.
func parseQuery(c *gin.Context, allowedNames ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.Request.URL.RawQuery)
	if err != nil {
		return nil, admission.NewInputError("malformed query: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case !slices.Contains(allowedNames, name):
			return nil, admission.NewInputError("unknown parameter %.64q", name)
		case len(query[name]) > 1:
			return nil, admission.NewInputError("repeated parameter %q", name)
		}
	}
	return query, nil
}

// parseIdentifierQuery is parseQuery for parameters whose values are all identifiers.
func parseIdentifierQuery(c *gin.Context, allowedNames ...string) (url.Values, error) {
	query, err := parseQuery(c, allowedNames...)
	for _, name := range allowedNames {
		if err == nil && query.Has(name) {
			err = validateIdentifier(name, query.Get(name))
		}
	}
	return query, err
}

// subject is the part of a request body that names a tenant or a principal. The pointer
// distinguishes an empty principal_id, which is invalid, from an absent one.
type subject struct {
	TenantID    string  `json:"tenant_id"`
	PrincipalID *string `json:"principal_id"`
}

func (s *subject) principalID() string { return *cmp.Or(s.PrincipalID, new("")) }

// validateSubject prepends fieldPrefix to the field name in an error.
func (s *subject) validateSubject(fieldPrefix string) error {
	if err := validateIdentifier(fieldPrefix+"tenant_id", s.TenantID); err != nil || s.PrincipalID == nil {
		return err
	}
	return validateIdentifier(fieldPrefix+"principal_id", *s.PrincipalID)
}
