package describe

import (
	"fmt"
	"io"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/internal/kind"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownHosts cuts each list of hosts in a plan. -o json has them all.
const shownHosts = 20

// Maintenance prints what a drain, an uncordoning or a reboot does.
func Maintenance(w io.Writer, p *pb.MaintenancePlan) {
	Printf(w, "Cluster %s: %s.\n", p.GetCluster(), p.GetSummary())
	if len(p.GetCommand()) > 0 {
		var lines []string
		add := func(names []string, title string) {
			if len(names) > 0 {
				lines = append(lines, title+": "+strings.Join(Cut(names, shownHosts), ", "))
			}
		}
		pace := "one at a time"
		if p.GetWaveSize() > 1 {
			pace = fmt.Sprintf("one and then up to %d at a time", p.GetWaveSize())
		}
		add(p.GetWorkers(), "workers, "+pace)
		add(p.GetControllers(), "controllers, one at a time and the leader last")
		add(p.GetAbsent(), "left out, since they are not connected")
		Section(w, "Drain, run `"+strings.Join(p.GetCommand(), " ")+"` and uncordon", lines)
	}
	Evictions(w, p.GetEvictions())
	Section(w, "What follows", p.GetConsequences())
}

// Abort says what aborting an operation does, as a predicate.
func Abort(op *pb.Operation) string {
	switch {
	case kind.TakesTurns(op.GetKind()):
		return "takes no further host, and uncordons those that it has cordoned"
	case op.GetKind() == kind.RotateAll:
		return "begins no further rotation, and lets those under way finish"
	}
	return "restarts what it has changed"
}
