package render_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/release"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// goldenSpecs renders every piece of each cluster in testdata. A nil release is this program's.
func goldenSpecs(t *testing.T, with *release.Release) map[string]*pb.Spec {
	t.Helper()
	applier := func(target *render.Target, nodes ...render.Node) *pb.Spec {
		spec := render.Applier(target, nodes[0], nodes, []string{"id-gone"})
		spec.Applier.Addons = addons(t, target)
		return spec
	}
	minimal, cilium, full := clusterFile(t, "minimal"), clusterFile(t, "cilium"), clusterFile(t, "full")
	for _, target := range []*render.Target{minimal, cilium, full} {
		target.Configs.Kubelet.Release = with
	}
	first, spot := controller(1), worker("spot")
	first.Addresses, spot.Addresses = addresses("192.0.2.11", "2001:db8::11"), addresses("192.0.2.21", "2001:db8::21")
	routedWorker := hostSpec(t, full, spot)
	proto.Merge(routedWorker, render.Routes(full, []render.Node{spot, first}))
	return map[string]*pb.Spec{
		"minimal-controller": hostSpec(t, minimal, controller(1)),
		"minimal-worker":     hostSpec(t, minimal, worker(config.DefaultPool)),
		"minimal-applier":    applier(minimal, controller(1), worker(config.DefaultPool)),
		"cilium-applier":     applier(cilium, controller(1)),
		"full-controller":    hostSpec(t, full, first),
		"full-worker":        routedWorker,
		"full-applier":       applier(full, first, spot),
	}
}

func TestGolden(t *testing.T) {
	for name, spec := range goldenSpecs(t, nil) {
		path := "testdata/" + name + ".golden"
		if *update {
			if err := os.WriteFile(path, []byte(dump(t, spec)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		wantGolden(t, path, spec, "a change needs a new version of the renderer; see CONTRIBUTING.md, then run go test ./pkg/render -update")
	}
}

// These files are what earlier releases rendered, and are never rewritten.
func TestARevisionOfAnEarlierReleaseRendersAsItDid(t *testing.T) {
	for version := uint32(release.First); version < release.Newest; version++ {
		stored := release.FromProto(nil)
		if version > release.First {
			// No release has changed a default image.
			stored = release.FromProto(&pb.Release{Renderer: version, Images: release.Own().Proto().GetImages()})
		}
		for name, spec := range goldenSpecs(t, stored) {
			path := fmt.Sprintf("testdata/renderer-%d/%s.golden", version, name)
			wantGolden(t, path, spec, "installing this release would restart things, with no gate")
		}
	}
}

func wantGolden(t *testing.T, path string, spec *pb.Spec, advice string) {
	t.Helper()
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	gotLines, wantLines := append(strings.Split(dump(t, spec), "\n"), "the end"), append(strings.Split(string(want), "\n"), "the end")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Errorf("%s:%d: got %q, want %q; %s", path, i+1, gotLines[i], wantLines[i], advice)
			return
		}
	}
}

func TestEqualInputsGiveEqualBytes(t *testing.T) {
	hashes := func() map[string]string {
		byName := map[string]string{}
		for name, spec := range goldenSpecs(t, nil) {
			part, err := bundle.NewPart(spec)
			if err != nil {
				t.Fatal(err)
			}
			byName[name] = part.GetHash()
		}
		return byName
	}
	first := hashes()
	for range 5 {
		wantEqual(t, "hashes", hashes(), first)
	}
}

func TestRenderingLeavesItsInputAlone(t *testing.T) {
	target, untouched := clusterFile(t, "full"), clusterFile(t, "full")
	target.Keys.Kubernetes, untouched.Keys.Kubernetes = ring("kubernetes", 2, 2, 1), ring("kubernetes", 2, 2, 1)
	nodes, removed := []render.Node{worker("spot"), controller(1)}, []string{"b", "a"}
	for _, n := range nodes {
		hostSpec(t, target, n)
	}
	addons(t, target)
	render.Routes(target, nodes)
	render.Applier(target, controller(1), nodes, removed)
	wantEqual(t, "the target", target, untouched)
	wantEqual(t, "the nodes", nodes, []render.Node{worker("spot"), controller(1)})
	wantEqual(t, "the removed IDs", removed, []string{"b", "a"})
}

// dump spells out a Spec, with each field of bytes as a section of text.
func dump(t *testing.T, spec *pb.Spec) string {
	t.Helper()
	asYAML := func(data []byte) []byte {
		out, err := yaml.JSONToYAML(data)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	var sections bytes.Buffer
	spec = proto.CloneOf(spec)
	for _, file := range spec.GetFiles() {
		fmt.Fprintf(&sections, "\n-- %s --\n%s", file.GetPath(), file.GetContent())
		file.Content = nil
	}
	if kubelet := spec.GetKubelet(); kubelet != nil {
		fmt.Fprintf(&sections, "\n-- kubelet config --\n%s", asYAML(kubelet.GetConfig()))
		kubelet.Config = nil
	}
	for _, pod := range spec.GetStaticPods() {
		fmt.Fprintf(&sections, "\n-- %s --\n%s", bundle.ManifestPath(pod.GetName()), pod.GetManifest())
		pod.Manifest = nil
	}
	for _, addon := range spec.GetApplier().GetAddons() {
		for _, object := range addon.GetObjects() {
			fmt.Fprintf(&sections, "\n-- addon %s --\n%s", addon.GetName(), asYAML(object))
		}
		addon.Objects = nil
	}
	rest, err := protojson.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	return string(slices.Concat(asYAML(rest), sections.Bytes()))
}
