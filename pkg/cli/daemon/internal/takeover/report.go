package takeover

import (
	"cmp"
	"strings"
)

// reportWidth fits a terminal, and a ticket that the report is pasted into.
const reportWidth = 120

const inTheWay = "What stands in the way"

// Report is the plan for people. The obstacles come last, where a terminal leaves them in sight.
func (p *Plan) Report() string {
	var text string
	if p.Summary != "" {
		text = "This " + p.Summary + ".\n"
	}
	text += section("Kept as today, where Eyewall's default is another", p.Kept) + section("Left as it is, and not managed", p.Untouched) +
		section("What will change inside the control plane", p.Wiring) + section("What will change for the cluster's users", p.Changes) +
		section("Hosts that differ", p.Differences) + section(inTheWay, p.Obstacles)
	return strings.TrimPrefix(text, "\n")
}

// Refusal lists what forbids the adoption.
func Refusal(obstacles []string) string { return section(inTheWay, obstacles)[1:] }

func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("\n" + title + ":\n")
	for _, item := range items {
		line := ""
		for word := range strings.FieldsSeq(item) {
			if line != "" && len(line)+1+len(word) > reportWidth {
				b.WriteString(line + "\n")
				line = "   "
			}
			line = cmp.Or(line, "  -") + " " + word
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}
