package cli

import (
	"io"
	"strconv"

	"github.com/eyewall-k8s/eyewall/pkg/internal/describe"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// PrintComponents prints the health of a node's processes, and the last lines of those that failed.
func PrintComponents(w io.Writer, components []*pb.ComponentStatus) {
	if len(components) == 0 {
		return
	}
	rows := [][]string{{"COMPONENT", "HEALTHY", "RESTARTS", "MESSAGE"}}
	for _, c := range components {
		rows = append(rows, []string{c.GetName(), YesNo(c.GetHealthy()), strconv.Itoa(int(c.GetRestarts())), c.GetMessage()})
	}
	Printf(w, "\n")
	Table(w, rows...)
	for _, c := range components {
		if len(c.GetLog()) > 0 && !c.GetHealthy() {
			Printf(w, "\nLast lines of %s:\n%s", OneLine(c.GetName()), Quote(c.GetLog()))
		}
	}
}

// PrintRepairs prints the drift that was undone.
func PrintRepairs(w io.Writer, repairs []*pb.Repair) {
	if len(repairs) > 0 {
		Printf(w, "\nDrift repaired:\n")
	}
	for _, repair := range repairs {
		where := ""
		if repair.GetNode() != "" {
			where = " by " + repair.GetNode()
		}
		Printf(w, "  %s%s: %s: %s\n", Ago(repair.GetTime().AsTime()), where, OneLine(repair.GetObject()), OneLine(repair.GetDetail()))
	}
}

// Quote indents log lines.
func Quote(lines []string) string { return describe.Quote(lines) }
