package csvimport

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

var testFormat = Format{MaxRows: 3, Columns: []Column{
	{
		Name:     "tenant_id",
		Aliases:  []string{"tenant"},
		Required: true,
	},
	{Name: "principal_id"},
	{Name: "tier", Required: true},
}}

const canonicalCSV = "tenant_id,principal_id,tier\nacme,zoë,pro\n007,,free\n"

func TestReadAcceptsSpreadsheetVariants(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).
		NewEncoder().
		String(strings.ReplaceAll(canonicalCSV, ",", "\t"))
	for name, text := range map[string]string{
		"clean":           canonicalCSV,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(canonicalCSV, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(canonicalCSV, "\n", "\r"),
		"UTF-16 and tabs": utf16,
		"semicolons":      "sep=;\n" + strings.ReplaceAll(canonicalCSV, ",", ";"),
		"spaces":          strings.ReplaceAll(canonicalCSV, ",", "\u00a0, "),
		"title":           "The 5\" list,,\n,,\n" + canonicalCSV + ",,\n\n",
		"other header":    "Tier, Tenant ,Principal ID,\npro,acme,zoë,\nfree,007\n",
		"joined files":    strings.Replace(canonicalCSV, "007", "\ufefftenant_id,principal_id,tier\n007", 1),
		"protected text":  strings.Replace(canonicalCSV, "007", `"=""007"""`, 1),
	} {
		rows, err := Read(strings.NewReader(text), testFormat)
		if err != nil || len(rows) != 2 ||
			fmt.Sprintf("%q", [][]string{rows[0].Cells, rows[1].Cells}) != `[["acme" "zoë" "pro"] ["007" "" "free"]]` {
			t.Errorf("%s: rows %v, error %v", name, rows, err)
		}
	}
}

func TestReadErrorsNameCauseWithoutQuotingCells(t *testing.T) {
	const fileHeader = "A title\ntenant,principal_id,tier\n\n"
	for text, expected := range map[string]string{
		"":                                       "no header",
		"SECRET,u1,pro\n":                        "no header",
		fileHeader:                               "no rows below the header on line 2",
		"tenant,principle,tier\na,b,c\n":         `line 1: unknown column "principle"`,
		"tenant,Tenant ID,tier\na,b,c\n":         "both map to tenant_id",
		fileHeader + "SECRET,u1\n":               "line 4: tier is empty",
		fileHeader + "a,b,c,SECRET\n":            "line 4: cell 4 has no column name",
		fileHeader + "a,\"SECRET,c\nd,e,f\n":     `line 4: extraneous or missing "`,
		fileHeader + "a,SECRET\xe9,c\n":          "line 4: principal_id is not UTF-8",
		fileHeader + "a,1.23E+15,c\n":            "line 4: principal_id looks like a number in scientific notation",
		fileHeader + "a,\"1,234\",c\n":           "formatted number",
		fileHeader + "a,42.0,c\n":                "formatted number",
		fileHeader + "a,NULL,c\n":                "missing value",
		fileHeader + "a,'SECRET,c\n":             "formula",
		fileHeader + strings.Repeat("a,,c\n", 4): "limit of 3 rows",
	} {
		_, err := Read(strings.NewReader(text), testFormat)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: error is %v, expected it to contain %q", text, err, expected)
		}
	}
}

func TestReadIgnoresUnknownColumnsWhenEnabled(t *testing.T) {
	lenient := testFormat
	lenient.IgnoreUnknownColumns = true
	rows, err := Read(strings.NewReader(",tenant,note,tier\n0,acme,#N/A,pro\n"), lenient)
	if err != nil || fmt.Sprint(rows) != "[{2 [acme  pro]}]" {
		t.Errorf("rows %v, error %v", rows, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(canonicalCSV)
	f.Add("x\r\nTier;Tenant\r\n\"a;\";\"=\"\"1\"\"\"\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := Read(strings.NewReader(text), testFormat)
		if (err == nil) != (len(rows) > 0) || len(rows) > testFormat.MaxRows {
			t.Fatalf("rows %v, error %v", rows, err)
		}
		for _, row := range rows {
			if len(row.Cells) != 3 || row.Cells[0] == "" || row.Cells[2] == "" {
				t.Fatalf("incomplete row %v", row)
			}
		}
	})
}
