package takeover

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/layout"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// TestMain fixes the seed of the property tests, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	m.Run()
}

const (
	etcdUser, apiServerUser = 74430, 74431
	auditDir                = "/var/log/kubernetes/audit"
	etcdDatabase            = bundle.EtcdDataDir + "/member/snap/db"
	theirs, ours            = "the old tool's", "ours"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A hostLayout is how a tool has left a host.
type hostLayout struct {
	tool string
	// embedded is true if the kubelet's certificate is only in its kubeconfig.
	controller, embedded bool
}

var layouts = []hostLayout{
	{adoption.Kubeadm, true, false}, {adoption.Kubeadm, true, true}, {adoption.Kubeadm, false, false},
	{adoption.Typhoon, true, false}, {adoption.Typhoon, false, false},
}

// host has real files, and a model of its processes that fails the test whenever they are in a state that does harm.
type host struct {
	hostLayout
	t    failer
	root string
	tree *files.Tree
	// etcdOwner is the user whom the old etcd runs as.
	etcdOwner int

	units      map[string]bool
	ownKubelet bool
	// pods says whose each running one is.
	pods map[string]string
	// fuse counts down the changes until the work is cut short.
	fuse int
}

type cut struct{}

func manifest(name, whose string, mounts ...string) []byte {
	text := fmt.Sprintf("kind: Pod\nmetadata:\n  name: %s\n  namespace: kube-system\n", name)
	if whose == ours {
		text += "  annotations: {" + bundle.SpecHashAnnotation + ": abc}\n"
	}
	text += "spec:\n  volumes:\n"
	for _, mount := range mounts {
		text += "  - {name: credentials, hostPath: {path: " + mount + "}}\n"
	}
	return []byte(text)
}

func (h *host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("%v", err)
	}
}

func (h *host) write(path string, content []byte, mode fs.FileMode, uid int) {
	h.must(os.MkdirAll(filepath.Dir(h.root+path), 0o755))
	h.must(errors.Join(os.WriteFile(h.root+path, content, mode), owner{uid, uid}.give(h.root+path)))
}

func (h *host) has(path string) bool {
	_, err := os.Lstat(h.root + path)
	return err == nil
}

// newHost returns one that runs. Close it.
func newHost(t failer, ca *testca.CA, l hostLayout) *host {
	// Memory spares the tests thousands of real syncs.
	root, err := os.MkdirTemp("/dev/shm", "takeover")
	if err != nil {
		root, err = os.MkdirTemp("", "takeover")
	}
	h := &host{hostLayout: l, t: t, root: root, fuse: -1}
	h.must(err)
	for _, dir := range []string{layout.NodeletDir, unitDir, bundle.ManifestDir, bundle.KubeletDir + "/pki"} {
		h.must(os.MkdirAll(root+dir, 0o755))
	}
	secrets := func(dir, names string, mode fs.FileMode, uid int) {
		for name := range strings.FieldsSeq(names) {
			h.write(dir+"/"+name, []byte("the old "+name), mode, uid)
		}
	}

	node := ca.Issue(pki.Leaf{CommonName: "system:node:n1", Client: true})
	config := kubeconfig.Config{Cluster: "c", User: "u", Server: "https://old:6443", CA: []byte(node.CA)}
	if l.embedded {
		config.Certificate, config.Key = []byte(node.Certificate), []byte(node.Key)
	} else {
		config.CertificateFile = bundle.KubeletClientCertificate
		h.write(bundle.KubeletDir+"/pki/kubelet-client-1.pem", []byte(node.Certificate+node.Key), 0o600, 0)
		h.must(os.Symlink("kubelet-client-1.pem", root+bundle.KubeletClientCertificate))
	}
	h.write(KubeconfigOf(l.tool), testca.Must(config.YAML()), 0o600, 0)
	secrets(bundle.KubeletDir+"/pki", "kubelet.crt kubelet.key", 0o600, 0)

	pods := controlPlane
	if l.tool == adoption.Typhoon {
		secrets(bundle.KubernetesDir, "kubeconfig kubelet.yaml ca.crt", 0o644, 0)
		secrets(unitDir, kubeletPathUnit, 0o644, 0)
		pods, h.etcdOwner = apiServerAndClients, 232
	} else {
		secrets(bundle.PKIDir, "ca.crt", 0o644, 0)
		secrets(unitDir+"/kubelet.service.d", "10-kubeadm.conf", 0o644, 0)
		secrets(bundle.KubeletDir, "config.yaml kubeadm-flags.env", 0o644, 0)
	}
	if l.controller {
		for _, pod := range pods {
			// A manifest need not have its pod's name.
			path := strings.Replace(bundle.ManifestPath(pod), "kube-scheduler.yaml", "sched.json", 1)
			h.write(path, manifest(pod, theirs, bundle.PKIDir), 0o640, 0)
		}
		h.write(bundle.ManifestPath("kube-vip"), manifest("kube-vip", theirs, bundle.KubernetesDir+"/super-admin.conf"), 0o600, 0)
		secrets(bundle.PKIDir, "ca.crt ca.key apiserver.key oidc-ca.crt", 0o644, 0)
		if l.tool == adoption.Typhoon {
			secrets("/etc/ssl/etcd/etcd", "peer.key server.key", 0o500, h.etcdOwner)
		} else {
			secrets(bundle.KubernetesDir, "admin.conf super-admin.conf scheduler.conf", 0o600, 0)
			secrets(bundle.PKIDir+"/etcd", "ca.crt ca.key peer.key", 0o600, 0)
		}
		secrets(auditDir, "audit.log", 0o600, 0)
		secrets(auditDir, "shipper.position", 0o640, 1000)
		h.write(etcdDatabase, []byte("data"), 0o600, h.etcdOwner)
		for dir := filepath.Dir(etcdDatabase); dir != "/var/lib"; dir = filepath.Dir(dir) {
			h.must(owner{h.etcdOwner, h.etcdOwner}.give(root + dir))
		}
	}
	h.boot()
	return h
}

func (h *host) close() { h.must(errors.Join(h.tree.Close(), os.RemoveAll(h.root))) }

// restart is that of nodelet alone.
func (h *host) restart() {
	if h.tree != nil {
		h.must(h.tree.Close())
	}
	h.tree = testca.Must(files.Open(h.root, layout.NodeletDir+"/inventory.json"))
}

func (h *host) boot() {
	h.restart()
	h.units, h.pods, h.ownKubelet = map[string]bool{}, map[string]string{}, false
	enabled := []string{KubeletUnit}
	if h.tool == adoption.Typhoon {
		enabled = []string{kubeletPathUnit}
		if h.controller {
			enabled = append(enabled, EtcdUnit)
		}
	}
	h.start(enabled...)
	h.react()
}

func (h *host) start(units ...string) {
	for _, unit := range units {
		h.units[unit] = h.units[unit] || !h.has(fencePath(unit))
	}
}

// react lets systemd and the kubelet do what the files tell them, and judges the result.
func (h *host) react() {
	if h.units[kubeletPathUnit] {
		h.start(KubeletUnit)
	}
	if h.units[KubeletUnit] && h.ownKubelet {
		h.t.Fatalf("two kubelets run")
	}
	if h.units[KubeletUnit] || h.ownKubelet {
		for _, m := range ReadManifests(h.root) {
			whose := map[bool]string{true: ours, false: theirs}[m.ours()]
			if running := h.pods[m.Pod.Name]; running != "" && running != whose {
				h.t.Fatalf("%s appeared while %s %s runs", m.Path, running, m.Pod.Name)
			}
			h.pods[m.Pod.Name] = whose
		}
	}
	if h.units[EtcdUnit] && h.pods[bundle.Etcd] != "" {
		h.t.Fatalf("two etcds run")
	}
	if whose := h.etcd(); whose != "" && os.Geteuid() == 0 {
		user := map[string]int{ours: etcdUser, theirs: h.etcdOwner}[whose]
		if is := ownerOf(testca.Must(os.Stat(h.root + etcdDatabase))); is.UID != user {
			h.t.Fatalf("%s etcd runs on data of the user %d", whose, is.UID)
		}
	}
	if h.pods[bundle.APIServer] == theirs {
		if info, err := os.Stat(h.root + bundle.PKIDir); err != nil || info.Mode().Perm() != 0o755 || !h.has(bundle.PKIDir+"/ca.crt") {
			h.t.Fatalf("the old apiserver cannot read its files: %v, %v", info, err)
		}
	}
}

func (h *host) etcd() string {
	if h.units[EtcdUnit] {
		return theirs
	}
	return h.pods[bundle.Etcd]
}

// tick comes before each change.
func (h *host) tick() {
	h.react()
	if h.fuse--; h.fuse == -1 {
		panic(cut{})
	}
}

func (h *host) stopsEtcd() {
	if h.etcd() != "" && h.pods[bundle.APIServer] != "" {
		h.t.Fatalf("etcd stops under its apiserver")
	}
}

func (h *host) Active(_ context.Context, unit string) bool { return h.units[unit] }

func (h *host) StopUnits(_ context.Context, units ...string) error {
	for _, unit := range units {
		if h.tick(); unit == EtcdUnit {
			h.stopsEtcd()
		}
		delete(h.units, unit)
	}
	return nil
}

func (h *host) StartUnits(_ context.Context, units ...string) error {
	h.tick()
	h.start(units...)
	return nil
}

func (h *host) NoOldKubelet(context.Context) error {
	if h.tick(); h.units[KubeletUnit] {
		return errors.New("the old kubelet runs on")
	}
	return nil
}

func (h *host) NoEtcd(context.Context) error {
	if h.tick(); h.etcd() != "" {
		return errors.New("etcd runs on")
	}
	return nil
}

func (h *host) StopOwnKubelet(context.Context) error {
	h.tick()
	h.ownKubelet = false
	return nil
}

func (h *host) EndPods(_ context.Context, names ...string) error {
	for _, name := range names {
		if h.tick(); name == bundle.Etcd {
			h.stopsEtcd()
		}
		delete(h.pods, name)
	}
	return nil
}

func (h *host) AwaitAPIServer(context.Context) { h.tick() }

func (h *host) ForgetFiles() error {
	h.tick()
	return h.tree.Forget()
}

func (h *host) want(withControlPlane bool) files.Want {
	file := func(path string, owner uint32) *pb.File {
		return &pb.File{Path: path, Content: []byte(ours), Mode: 0o600, Owner: owner}
	}
	want := files.Want{
		Directories: []*pb.Directory{{Path: bundle.ManifestDir, Mode: 0o700}, {Path: bundle.PKIDir, Mode: 0o700}},
		Files: []*pb.File{
			file(bundle.PKIDir+"/ca.crt", 0), file(bundle.KubeletConfig, 0), file("/etc/systemd/logind.conf.d/eyewall.conf", 0),
		},
	}
	if !withControlPlane {
		return want
	}
	want.Directories = append(want.Directories,
		&pb.Directory{Path: bundle.KubernetesDir + "/extra", Mode: 0o700},
		&pb.Directory{Path: bundle.PKIDir + "/etcd", Mode: 0o700, Owner: etcdUser, Mounted: true},
		&pb.Directory{Path: bundle.EtcdDataDir, Mode: 0o700, Owner: etcdUser, Mounted: true},
		&pb.Directory{Path: auditDir, Mode: 0o700, Owner: apiServerUser, Mounted: true, Foreign: true},
		&pb.Directory{Path: "/var/log", Mode: 0o700, Owner: apiServerUser, Mounted: true, Foreign: true})
	want.Files = append(want.Files, file(bundle.PKIDir+"/etcd/ca.crt", etcdUser), file(bundle.PKIDir+"/etcd/peer.pem", etcdUser))
	for _, pod := range controlPlane {
		want.Files = append(want.Files, &pb.File{Path: bundle.ManifestPath(pod), Content: manifest(pod, ours, bundle.PKIDir+"/"+pod)})
	}
	return want
}

// apply is nodelet's pass over a bundle of a stage. It reports whether it ran to its end, within some changes.
func (h *host) apply(stage pb.AdoptionStage, changes int) (whole bool) {
	h.fuse = changes
	defer func() {
		h.fuse = -1
		if cause := recover(); cause != nil && cause != (cut{}) {
			panic(cause)
		}
	}()
	ctx := context.Background()
	t := testca.Must(Open(h.root, h, func(string) {}))
	if t.beforeChange = h.tick; stage == adoption.Watching {
		h.must(t.GiveBack(ctx))
		h.expect(theirs, theirs)
		return true
	}
	order := Order{Tool: h.tool, Node: "id", ControlPlane: h.controller && stage >= adoption.ControlPlane}
	order.Credentials = &Credentials{OldKubeconfig: KubeconfigOf(h.tool), Kubeconfig: testca.Must(kubeconfig.Config{
		Cluster: "c", User: "u", Server: "https://new:6443", CAFile: "/ca.crt", CertificateFile: bundle.KubeletClientCertificate,
	}.YAML())}
	if order.Want = h.want(order.ControlPlane); stage < adoption.Addons {
		order.Want.Directories = Lenient(h.root, order.Want.Directories)
	}
	if h.must(t.Take(ctx, order)); stage >= adoption.Addons {
		h.must(t.Commit())
	}
	h.tick()
	testca.Must(h.tree.Sync(order.Want))
	h.tick()
	if id, err := ReadIdentity(h.root, bundle.KubeletKubeconfig); err != nil || id.Name() != "n1" {
		h.t.Fatalf("our kubelet would start without the old one's identity: %v", err)
	}
	if h.ownKubelet = true; stage == adoption.Done {
		testca.Must(t.Finish(func(string) bool { return false }))
	}
	h.expect(ours, map[bool]string{true: ours, false: theirs}[order.ControlPlane])
	return true
}

// expect fails unless the host is whole.
func (h *host) expect(kubelet, plane string) {
	if h.react(); h.ownKubelet != (kubelet == ours) || h.units[KubeletUnit] != (kubelet == theirs) {
		h.t.Fatalf("the kubelet is not %s: ours %t, units %v", kubelet, h.ownKubelet, h.units)
	}
	if h.controller && (h.etcd() != plane || slices.ContainsFunc(apiServerAndClients, func(pod string) bool { return h.pods[pod] != plane })) {
		h.t.Fatalf("the control plane is not %s: pods %v, units %v", plane, h.pods, h.units)
	}
}

// snapshot describes every path but nodelet's own.
func (h *host) snapshot() map[string]string {
	all := map[string]string{}
	h.must(filepath.Walk(h.root, func(path string, info fs.FileInfo, err error) error {
		hostPath := strings.TrimPrefix(path, h.root)
		if err != nil || within(hostPath, layout.NodeletDir) {
			return err
		}
		content, _ := os.ReadFile(path)
		if target, err := os.Readlink(path); err == nil {
			content = []byte(target)
		}
		all[hostPath] = fmt.Sprintf("%v %v %s", info.Mode(), ownerOf(info), content)
		return nil
	}))
	return all
}

// expectAsBefore allows copies in Dir if the work was cut, since those are dropped last.
func (h *host) expectAsBefore(before map[string]string, wasCut bool) {
	now := h.snapshot()
	maps.DeleteFunc(now, func(path, _ string) bool { return wasCut && within(path, Dir) && path != journalPath })
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(now))) {
		if before[path] != now[path] {
			h.t.Fatalf("%s was %.60q, and is %.60q", path, before[path], now[path])
		}
	}
}

// expectNothingLost fails unless each old file is at its path or in Dir.
func (h *host) expectNothingLost(before map[string]string) {
	now := h.snapshot()
	for path, was := range before {
		if handedOver := within(path, bundle.EtcdDataDir) || within(path, auditDir); handedOver && now[path] != "" || was[0] == 'd' {
			continue
		}
		if now[path] != was && now[Dir+path] != was {
			h.t.Fatalf("%s is lost: it was %.60q, is %.60q, and its copy is %.60q", path, was, now[path], now[Dir+path])
		}
	}
}
