package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/delta"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// shortList is the longest list that reads better whole than item by item, when all of it is new or goes.
	shortList    = 80
	corefilePath = "components.coredns.extraConfig"
)

// sides is what a change goes from and to.
type sides struct {
	live, next *config.Cluster
	// before and after are the bundles of the applier, which is a controller.
	before, after *pb.Spec
	// repinned names the nodes whose kubelets will pin pods otherwise.
	repinned []string
	// updates holds both bodies of each object that the plan updates.
	updates map[*pb.ObjectChange][2][]byte
}

// Explain adds to the plan what changes inside lists, files and objects. Without contents it reads
// only what Redacted leaves of the configs, so it tells nothing more than that does.
func (p *Proposal) Explain(contents bool) {
	if p.Accept == nil {
		return
	}
	var d delta.Differ
	p.sides.explainFields(&d, p.Plan.GetFields(), contents)
	for _, object := range p.Plan.GetObjects() {
		if bodies, updates := p.sides.updates[object]; updates && contents {
			object.Diff = d.Objects(bodies[0], bodies[1])
		}
	}
}

// Compare returns the fields that differ between any two configs, as a plan shows them to a viewer.
func Compare(from, to *config.Cluster) []*pb.FieldChange {
	fields := changedFields(from, to)
	sides{live: from, next: to}.explainFields(&delta.Differ{}, fields, false)
	return fields
}

func (s sides) explainFields(d *delta.Differ, fields []*pb.FieldChange, contents bool) {
	live, next := s.live, s.next
	if !contents {
		live, _ = live.Redacted()
		next, _ = next.Redacted()
	}
	old, updated := valuesOf(live), valuesOf(next)
	for _, field := range fields {
		path := field.GetPath()
		was, _ := old[path].(string)
		now, isText := updated[path].(string)
		a, wasList := old[path].([]any)
		b, isList := updated[path].([]any)
		// config.Diff puts a summary in parentheses in place of what may be secret.
		private := strings.HasPrefix(field.GetNew(), "(") || strings.HasPrefix(field.GetOld(), "(")
		switch {
		case private && !contents, strings.HasPrefix(field.GetNew(), "(hidden"):
		case private && (wasList || isList):
			field.Diff = d.Values(a, b)
		case private && path == corefilePath:
			field.Diff = d.Values(was, now)
		case private:
			// An addon shows in its objects.
			if isText && !strings.HasPrefix(path, "addons.") {
				field.Diff = d.Files(was, now)
			}
		case path == "release.renderer" && contents:
			field.Diff = s.controlPlaneDiff(d)
		case (wasList || isList) && (len(a) > 0 && len(b) > 0 || len(field.GetOld()+field.GetNew()) > shortList):
			// A list of named items is listed itself only when its order changes, and each of its items apart.
			if old[path+"."] == nil {
				field.Diff = d.Values(a, b)
			}
		}
	}
}

// valuesOf returns the lists and texts of a config under the paths of config.Diff. A list of named
// items is there a second time, with a dot after its path.
func valuesOf(c *config.Cluster) map[string]any {
	values := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(strings.TrimPrefix(path+"."+key, "."), child)
			}
			return
		case []any:
			for _, item := range value {
				object, _ := item.(map[string]any)
				if name, named := object["name"].(string); named && (!strings.Contains(path, ".") || strings.HasSuffix(path, ".extraFiles")) {
					values[path+"."] = value
					walk(path+"."+name, item)
				}
			}
		}
		values[path] = value
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(string(c.JSON())))
	decoder.UseNumber()
	_ = decoder.Decode(&root) // A config's own JSON decodes.
	walk("", root)
	return values
}

// controlPlaneDiff shows what a release changes in the control plane's pods, which no field of the config does.
func (s sides) controlPlaneDiff(d *delta.Differ) (lines []string) {
	for _, name := range []string{bundle.Etcd, bundle.APIServer, bundle.ControllerManager, bundle.Scheduler} {
		// The hash is made of the pod's secrets too, and says nothing to a reader.
		manifest := func(spec *pb.Spec) string {
			pod := staticPod(spec, name)
			return strings.ReplaceAll(string(pod.GetManifest()), pod.GetHash(), "hash")
		}
		if was, now := manifest(s.before), manifest(s.after); was != now {
			lines = append(lines, name+":")
			for _, line := range d.Files(was, now) {
				lines = append(lines, "  "+line)
			}
		}
	}
	return lines
}

func staticPod(spec *pb.Spec, name string) *pb.StaticPod {
	if i := slices.IndexFunc(spec.GetStaticPods(), func(pod *pb.StaticPod) bool { return pod.GetName() == name }); i >= 0 {
		return spec.GetStaticPods()[i]
	}
	return nil
}
