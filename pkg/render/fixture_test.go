package render_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func load(t *testing.T, file string) *config.Cluster {
	t.Helper()
	c, err := config.Load([]byte(file), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// cluster returns a target for the smallest cluster file with some lines added.
func cluster(t *testing.T, lines ...string) *render.Target {
	t.Helper()
	return clusterAt(t, "v1.34.3", lines...)
}

func clusterAt(t *testing.T, version string, lines ...string) *render.Target {
	t.Helper()
	head := "apiVersion: eyewall/v1\nkind: Cluster\nname: example\nkubernetesVersion: " + version + "\n"
	return targetOf(load(t, head+strings.Join(lines, "\n")))
}

func clusterFile(t *testing.T, name string) *render.Target {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return targetOf(load(t, string(data)))
}

func targetOf(c *config.Cluster) *render.Target {
	return &render.Target{
		Configs: render.Uniform(c),
		Keys: render.Keys{
			Kubernetes:     ring("kubernetes", 1, 1),
			Etcd:           ring("etcd", 1, 1),
			Aggregation:    ring("aggregation", 1, 1),
			ServiceAccount: ring("service-account", 1, 1),
			Encryption:     ring("encryption", 1, 1),
			BootstrapToken: tokens(1, 1),
		},
		Controllers: []render.Node{controller(1)},
		Servers:     []string{"192.0.2.11:7443"},
	}
}

func keyring(key func(generation uint32) render.Key, signer uint32, accepted []uint32) render.Keyring {
	r := render.Keyring{Signer: key(signer)}
	for _, generation := range accepted {
		r.Accepted = append(r.Accepted, key(generation))
	}
	return r
}

// ring makes keys that say what they are. The renderer never parses one.
func ring(name string, signer uint32, accepted ...uint32) render.Keyring {
	return keyring(func(g uint32) render.Key {
		return render.Key{Generation: g, Public: fmt.Appendf(nil, "public %s %d", name, g), Secret: fmt.Appendf(nil, "private %s %d", name, g)}
	}, signer, accepted)
}

func tokens(signer uint32, accepted ...uint32) render.Keyring {
	return keyring(func(g uint32) render.Key {
		return render.Key{Generation: g, Public: fmt.Appendf(nil, "token%d", g), Secret: fmt.Appendf(nil, "token%d.%016d", g, g)}
	}, signer, accepted)
}

func addresses(texts ...string) []netip.Addr {
	var parsed []netip.Addr
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func controller(i int) render.Node {
	return render.Node{
		ID:        fmt.Sprintf("id-c%d", i),
		Name:      fmt.Sprintf("c%d", i),
		Addresses: addresses(fmt.Sprintf("192.0.2.1%d", i)),
		Pool:      config.ControllerPool,
		Subnet:    i - 1,
		Etcd:      &render.EtcdMember{InitialCluster: "c1=https://192.0.2.11:2380", Founder: i == 1, Started: true},
	}
}

func worker(pool string) render.Node {
	return render.Node{ID: "id-w1", Name: "w1", Addresses: addresses("192.0.2.21"), Pool: pool, Subnet: 7}
}

// hostSpec merges the pieces that every host gets.
func hostSpec(t *testing.T, target *render.Target, n render.Node) *pb.Spec {
	t.Helper()
	spec, err := render.Pool(target, n.Pool)
	if err != nil {
		t.Fatal(err)
	}
	own, err := render.Host(target, n)
	if err != nil {
		t.Fatal(err)
	}
	proto.Merge(spec, own)
	return spec
}

func addons(t *testing.T, target *render.Target) []*pb.Addon {
	t.Helper()
	spec, err := render.Addons(target)
	if err != nil {
		t.Fatal(err)
	}
	return spec.GetApplier().GetAddons()
}

// decode refuses fields that T does not have.
func decode[T any](t *testing.T, data []byte) T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict(data, &value); err != nil {
		t.Fatalf("%v in:\n%s", err, data)
	}
	return value
}

// objects returns the addon objects of T's kind, by name.
func objects[T any](t *testing.T, target *render.Target) map[string]T {
	t.Helper()
	found := map[string]T{}
	for _, addon := range addons(t, target) {
		for _, data := range addon.GetObjects() {
			var head metav1.PartialObjectMetadata
			if err := json.Unmarshal(data, &head); err != nil {
				t.Fatal(err)
			}
			if head.Kind == reflect.TypeFor[T]().Name() {
				found[head.Name] = decode[T](t, data)
			}
		}
	}
	return found
}

func staticPods(t *testing.T, spec *pb.Spec) map[string]corev1.PodSpec {
	t.Helper()
	pods := map[string]corev1.PodSpec{}
	for _, pod := range spec.GetStaticPods() {
		pods[pod.GetName()] = decode[corev1.Pod](t, pod.GetManifest()).Spec
	}
	return pods
}

// allPods returns the pods of the first controller and of every workload, by name.
func allPods(t *testing.T, target *render.Target) map[string]corev1.PodSpec {
	t.Helper()
	pods := staticPods(t, hostSpec(t, target, target.Controllers[0]))
	for name, daemonSet := range objects[appsv1.DaemonSet](t, target) {
		pods[name] = daemonSet.Spec.Template.Spec
	}
	for name, deployment := range objects[appsv1.Deployment](t, target) {
		pods[name] = deployment.Spec.Template.Spec
	}
	return pods
}

func command(t *testing.T, target *render.Target, pod string) []string {
	t.Helper()
	spec, ok := allPods(t, target)[pod]
	if !ok {
		t.Fatalf("there is no pod %s", pod)
	}
	return spec.Containers[0].Command
}

// flagValues returns each value of a flag, in order.
func flagValues(args []string, name string) []string {
	var values []string
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

// wantFlag with no values wants the flag to be absent.
func wantFlag(t *testing.T, args []string, name string, want ...string) {
	t.Helper()
	if got := flagValues(args, name); !slices.Equal(got, want) {
		t.Errorf("--%s is %q, want %q", name, got, want)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func fileAt(t *testing.T, spec *pb.Spec, path string) string {
	t.Helper()
	i := slices.IndexFunc(spec.GetFiles(), func(f *pb.File) bool { return f.GetPath() == path })
	if i < 0 {
		t.Fatalf("there is no file %s", path)
	}
	return string(spec.GetFiles()[i].GetContent())
}

func certificateAt(spec *pb.Spec, path string) *pb.Certificate {
	for _, certificate := range spec.GetCertificates() {
		if certificate.GetPath() == path {
			return certificate
		}
	}
	return nil
}

// restarted names the static pods whose manifest differs, and the kubelet if it must restart.
func restarted(before, after *pb.Spec) []string {
	var names []string
	for i, pod := range before.GetStaticPods() {
		if !slices.Equal(pod.GetManifest(), after.GetStaticPods()[i].GetManifest()) {
			names = append(names, pod.GetName())
		}
	}
	if before.GetKubelet().GetRestartHash() != after.GetKubelet().GetRestartHash() {
		names = append(names, "kubelet")
	}
	return names
}
