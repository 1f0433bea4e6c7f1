package describe

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// shownNodes cuts a list of nodes on which the same happens. -o json has all of them.
const shownNodes = 6

// PlanAndUnmet never says that there is no change while the cluster does not match its config.
func PlanAndUnmet(w io.Writer, plan *pb.Plan) {
	unmet := plan.GetUnmet()
	if len(plan.GetFields()) > 0 || len(unmet) == 0 {
		Plan(w, plan)
	} else {
		Printf(w, "Revision %d of %s holds all of this already.\n", plan.GetBaseRevision(), plan.GetCluster())
	}
	if len(unmet) > 0 {
		Printf(w, "The cluster does not yet match revision %d:\n  %s\n", plan.GetBaseRevision(), strings.Join(unmet, "\n  "))
	}
}

// Plan prints what a change does, without its warnings.
func Plan(w io.Writer, p *pb.Plan) {
	if len(p.GetFields()) == 0 {
		Printf(w, "No change: %s is at revision %d.\n", p.GetCluster(), p.GetBaseRevision())
		return
	}
	var fields, hosts, conflicts []string
	for _, field := range p.GetFields() {
		fields = append(fields, describeField(field)...)
	}
	for _, host := range p.GetHosts() {
		hosts = append(hosts, strings.Join(Cut(host.GetNodes(), shownNodes), ", ")+": "+describeHostChange(host))
	}
	for _, conflict := range p.GetConflicts() {
		conflicts = append(conflicts,
			fmt.Sprintf("%s, changed by %s in revision %d", conflict.GetPath(), conflict.GetActor(), conflict.GetRevision()))
	}
	section := func(title string, lines []string) { Section(w, title, lines) }
	section(fmt.Sprintf("Cluster %s, from revision %d", p.GetCluster(), p.GetBaseRevision()), fields)
	if len(p.GetPhases()) > 2 {
		section("In phases", []string{strings.Join(p.GetPhases(), "; ")})
	}
	section("On the hosts, controllers one at a time and then workers in waves", hosts)
	section(describeObjects(p.GetObjects()))
	section("Dry run", describeDryRun(p.GetDryRun()))
	var replaced []string
	for _, finding := range p.GetDryRun().GetReplaced() {
		replaced = append(replaced, finding.GetObject()+": "+finding.GetReason())
	}
	section("What changes in the objects that are taken over", replaced)
	if p.GetRedacted() && hasContents(p) {
		section("Not shown", []string{"what changes inside files and objects, which needs the role operator"})
	}
	section("What follows", p.GetConsequences())
	Evictions(w, p.GetEvictions())
	section("Upgrade check", describeUpgradeCheck(p.GetUpgradeCheck()))
	section("This undoes changes made since the last file, and needs --force-conflicts", conflicts)
}

// Section prints nothing if there are no lines.
func Section(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		Printf(w, "%s:\n", title)
	}
	for _, line := range lines {
		// A name with a line break must not pass for a line of the plan.
		Printf(w, "  %s\n", strings.ReplaceAll(line, "\n", `\n`))
	}
}

// describeField prints a diff in place of both values, unless it is of what follows from them, as the renderer's is.
func describeField(field *pb.FieldChange) []string {
	if len(field.GetDiff()) > 0 && field.GetPath() != "release.renderer" {
		return withDiff(field.GetPath()+":", field.GetDiff())
	}
	heading := fmt.Sprintf("%s: %s -> %s", field.GetPath(), cmp.Or(field.GetOld(), "(none)"), cmp.Or(field.GetNew(), "(none)"))
	return withDiff(heading, field.GetDiff())
}

func withDiff(heading string, diff []string) []string {
	lines := []string{heading}
	for _, line := range diff {
		lines = append(lines, "    "+line)
	}
	return lines
}

// hasContents reports whether a plan changes a file or updates an object.
func hasContents(p *pb.Plan) bool {
	return slices.ContainsFunc(p.GetFields(), func(f *pb.FieldChange) bool { return strings.Contains(f.GetNew(), " bytes") }) ||
		slices.ContainsFunc(p.GetObjects(), func(o *pb.ObjectChange) bool { return o.GetAction() == pb.ObjectAction_OBJECT_ACTION_UPDATE })
}

// describeObjects lists every object that is written or deleted, with the deletions last, where the question is. It only counts what stays.
func describeObjects(objects []*pb.ObjectChange) (title string, lines []string) {
	byAction := map[pb.ObjectAction][]*pb.ObjectChange{}
	for _, object := range objects {
		byAction[object.GetAction()] = append(byAction[object.GetAction()], object)
	}
	title = "In Kubernetes"
	for _, action := range []pb.ObjectAction{
		pb.ObjectAction_OBJECT_ACTION_CREATE, pb.ObjectAction_OBJECT_ACTION_UPDATE, pb.ObjectAction_OBJECT_ACTION_DELETE,
	} {
		if count := len(byAction[action]); count > 0 {
			title += fmt.Sprintf(", %d to %s", count, Word(action))
		}
		for _, object := range byAction[action] {
			lines = append(lines, withDiff(fmt.Sprintf("%s %s (%s)", Word(action), object.GetObject(), object.GetAddon()), object.GetDiff())...)
		}
	}
	kept := map[string]int{}
	for _, object := range byAction[pb.ObjectAction_OBJECT_ACTION_KEEP] {
		kind, _, _ := strings.Cut(object.GetObject(), " ")
		kept[kind]++
	}
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(kept)) {
		counts = append(counts, fmt.Sprintf("%d %s", kept[kind], kind))
	}
	if len(counts) > 0 {
		lines = append(lines, "left in the cluster, and no longer Eyewall's: "+strings.Join(counts, ", "))
	}
	return title, lines
}

func describeHostChange(host *pb.HostChange) string {
	var parts []string
	for _, part := range []struct {
		verb  string
		items []string
	}{{"restart", host.GetRestarts()}, {"start", host.GetStarts()}, {"stop", host.GetStops()}, {"issue", host.GetCertificates()}} {
		if len(part.items) > 0 {
			parts = append(parts, part.verb+" "+strings.Join(part.items, ", "))
		}
	}
	return strings.Join(parts, "; ")
}
