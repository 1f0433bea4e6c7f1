package ctl

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/cli"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// A plan for people is cut to these lengths. -o json has all of it.
const (
	shownNodes   = 6
	shownObjects = 40
)

func printPlan(w io.Writer, p *pb.Plan) {
	if len(p.GetFields()) == 0 {
		cli.Printf(w, "No change: %s is at revision %d.\n", p.GetCluster(), p.GetBaseRevision())
		return
	}
	var fields, hosts, objects, conflicts []string
	for _, field := range p.GetFields() {
		fields = append(fields, fmt.Sprintf("%s: %s -> %s", field.GetPath(), cmp.Or(field.GetOld(), "(none)"), cmp.Or(field.GetNew(), "(none)")))
	}
	for _, host := range p.GetHosts() {
		hosts = append(hosts, strings.Join(cut(host.GetNodes(), shownNodes), ", ")+": "+describeHostChange(host))
	}
	for _, object := range p.GetObjects() {
		objects = append(objects, fmt.Sprintf("%s %s (%s)", cli.Word(object.GetAction()), object.GetObject(), object.GetAddon()))
	}
	for _, conflict := range p.GetConflicts() {
		conflicts = append(conflicts,
			fmt.Sprintf("%s, changed by %s in revision %d", conflict.GetPath(), conflict.GetActor(), conflict.GetRevision()))
	}
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			cli.Printf(w, "%s:\n  %s\n", title, strings.Join(lines, "\n  "))
		}
	}
	section(fmt.Sprintf("Cluster %s, from revision %d", p.GetCluster(), p.GetBaseRevision()), fields)
	if len(p.GetPhases()) > 2 {
		section("In phases", []string{strings.Join(p.GetPhases(), "; ")})
	}
	section("On the hosts, controllers one at a time and then workers in waves", hosts)
	section("In Kubernetes", cut(objects, shownObjects))
	section("What follows", p.GetConsequences())
	section("This undoes changes made since the last file, and needs --force-conflicts", conflicts)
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

func cut(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}
