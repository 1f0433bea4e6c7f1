package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
)

// Printf prints text that may come from users or nodes, without anything that would steer a terminal.
func Printf(w io.Writer, format string, args ...any) { describe.Printf(w, format, args...) }

// Table prints aligned columns. An empty cell shows as a dash.
func Table(w io.Writer, rows ...[]string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = OneLine(cell); cells[i] == "" {
				cells[i] = "-"
			}
		}
		Printf(table, "%s\n", strings.Join(cells, "\t"))
	}
	_ = table.Flush()
}

// OneLine joins the lines of a text.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Ago returns how long ago t was, such as "3m ago".
func Ago(t time.Time) string { return duration.HumanDuration(max(0, time.Since(t))) + " ago" }

// In returns how soon t is, such as "in 3m".
func In(t time.Time) string { return "in " + duration.HumanDuration(max(0, time.Until(t))) }

// YesNo returns "yes" or "no".
func YesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// Word turns an enum value such as NODE_ROLE_WORKER into its last word, in lower case.
func Word(value fmt.Stringer) string { return describe.Word(value) }

// DecodeText reads a file as UTF-8, or as what its byte-order mark says. PowerShell's ">" writes UTF-16.
func DecodeText(file io.Reader) io.Reader {
	return transform.NewReader(file, textunicode.BOMOverride(transform.Nop))
}
