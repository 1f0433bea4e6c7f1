package takeover

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/nodename"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
)

// Plan is how Eyewall would run a cluster. Its sentences name flags, variables and files, and never quote what may be a secret.
type Plan struct {
	// Summary says in a line what was read.
	Summary string
	// File is the cluster file, and Cluster what it loads as. Both are nil if too little could be read.
	File    []byte
	Cluster *config.Cluster

	// Kept are the cluster's ways that the file keeps, although Eyewall's default is another.
	Kept []string
	// Changes are what will be different after the adoption. Wiring has those that only the programs themselves will notice.
	Changes, Wiring []string
	// Differences are between hosts.
	Differences []string
	// Untouched is what Eyewall leaves as it is, and does not manage.
	Untouched []string
	// Obstacles forbid the adoption. Each has its way out.
	Obstacles []string

	// Self is the name of this host's Node.
	Self   string
	Record *storage.Adoption
	// Keys are by the names in package keys.
	Keys map[string]render.Key

	// podRangeIsOpen says that Kubernetes does not know the pods' range, so that a file may give any.
	podRangeIsOpen bool
}

// translator fills in a Plan, and the config that its file is written from.
type translator struct {
	plan *Plan
	f    *Facts
	tool tool
	c    *config.Cluster
	// self is this host, which is among the controllers.
	self                 *Host
	controllers, workers []*Host
	// comments go above the fields of the file, by their paths. An item of a list goes by its name.
	comments map[string]string
}

// Translate works out the plan for a cluster.
func Translate(f *Facts) *Plan {
	t := &translator{f: f, c: defaults(), comments: map[string]string{}, plan: &Plan{
		Self: f.Self, Obstacles: slices.Clone(f.Obstacles), Keys: map[string]render.Key{},
		Record: &storage.Adoption{Tool: f.Tool, Hosts: map[string]*storage.AdoptedHost{}, FileDigests: map[string]string{}},
	}}
	var err error
	if t.tool, err = toolNamed(f.Tool); err != nil {
		t.obstaclef("%v", err)
		return t.plan
	}
	t.takeKeys()
	t.checkPrograms()
	if t.sortHosts() {
		t.takeVersions()
		t.takeMembers()
		t.takeNetwork()
		t.takeEndpoint()
		t.takeComponents()
		t.takePools()
		t.takePrograms()
		t.compareControllers()
		t.listStaticPods()
		t.plan.Changes = append(t.plan.Changes, f.Changes...)
		t.writeFile()
	}
	return t.plan
}

// defaults returns the config of a file that states only what it must.
func defaults() *config.Cluster {
	c, err := config.Load([]byte("{apiVersion: eyewall/v1, kind: Cluster, name: kubernetes, kubernetesVersion: v1.34.0}"), config.Options{})
	if err != nil {
		panic(fmt.Sprintf("takeover: the least cluster file does not load: %v", err))
	}
	return c
}

// writeFile ends with the loader, so that whatever else it refuses is an obstacle too.
func (t *translator) writeFile() {
	t.plan.File = fileOf(t.c, t.comments, t.f.Tool)
	cluster, err := config.Load(t.plan.File, config.Options{})
	t.plan.Cluster = cluster
	mistakes, _ := errors.AsType[config.Errors](err)
	for _, m := range mistakes {
		// The version has an obstacle of its own, which says how to upgrade.
		if m.Field != "kubernetesVersion" || len(t.plan.Obstacles) == 0 {
			t.obstaclef("the cluster has a setting that a cluster file cannot (%s: %s); change it in the running cluster first", m.Field, m.Message)
		}
	}
}

func addf(list *[]string, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(*list, line) {
		*list = append(*list, line)
	}
}

func (t *translator) obstaclef(format string, args ...any) { addf(&t.plan.Obstacles, format, args...) }
func (t *translator) changef(format string, args ...any)   { addf(&t.plan.Changes, format, args...) }
func (t *translator) wiref(format string, args ...any)     { addf(&t.plan.Wiring, format, args...) }
func (t *translator) keptf(format string, args ...any)     { addf(&t.plan.Kept, format, args...) }
func (t *translator) differf(format string, args ...any)   { addf(&t.plan.Differences, format, args...) }
func (t *translator) leavef(format string, args ...any)    { addf(&t.plan.Untouched, format, args...) }

// digest records that one of this host's files went into the plan, so that other controllers' copies can be held to it.
func (t *translator) digest(hostPath string) {
	t.plan.Record.FileDigests[hostPath] = adoption.Digest(t.f.Files[hostPath].Content)
}

// extras returns a program's section of the file, and its name there.
func (t *translator) extras(program string) (*config.Extras, string) {
	switch program {
	case bundle.APIServer:
		return &t.c.APIServer.Extras, "apiServer"
	case bundle.ControllerManager:
		return &t.c.ControllerManager, "controllerManager"
	case bundle.Scheduler:
		return &t.c.Scheduler, "scheduler"
	default:
		return &t.c.Etcd, "etcd"
	}
}

// flags returns those of one of this host's programs.
func (t *translator) flags(program string) flags {
	if pod := t.f.Programs[program]; pod != nil {
		return t.self.flagsOf(mainContainer(pod, program))
	}
	return nil
}

// some names the first few hosts, and counts the rest.
func some(hosts []*Host) string {
	var names []string
	for _, h := range hosts {
		names = append(names, h.name())
	}
	return nodename.Some(names)
}

func where(hosts []*Host, holds func(*Host) bool) []*Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return !holds(h) })
}

// groupBy parts hosts by a key. The groups are in the order of their first hosts.
func groupBy(hosts []*Host, key func(*Host) string) [][]*Host {
	var groups [][]*Host
	places := map[string]int{}
	for _, h := range hosts {
		k := key(h)
		if _, seen := places[k]; !seen {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], h)
	}
	return groups
}

// dashed lists the names of flags.
func dashed(names []string) string { return "--" + strings.Join(names, ", --") }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
