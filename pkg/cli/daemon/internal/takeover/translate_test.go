package takeover

import (
	"bytes"
	"encoding/json"
	"errors"
	goflag "flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/keys"
	storage "github.com/eyewall-k8s/eyewall/proto/eyewall/storage/v1"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

var update = goflag.Bool("update", false, "rewrite the golden files")

// TestMain fixes the seed of the property test, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := errors.Join(goflag.Set("rapid.seed", "1"), goflag.Set("rapid.checks", "25")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestThePlanOfAStockCluster(t *testing.T) {
	p := newSite(t).adoptable()
	for name, got := range map[string]string{"cluster.yaml": string(p.File), "plan.txt": p.Report()} {
		name = "testdata/kubeadm/" + name
		if *update {
			if err := os.WriteFile(name, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(name); got != string(want) {
			t.Errorf("%s differs; -update rewrites it:\n%s", name, got)
		}
	}
	if found := p.Contradictions(p.Cluster); len(found) > 0 {
		t.Errorf("the plan's own file contradicts the cluster: %q", found)
	}
	if warnings := p.Cluster.WarningsOfAdopted(); len(warnings) != 1 || !mentions(warnings, "--anonymous-auth") {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestTheRecordAndTheKeysAreTheClustersOwn(t *testing.T) {
	s := newSite(t)
	p := s.adoptable()
	for name, want := range map[string]*storage.AdoptedHost{
		"c2": {
			Role: pb.NodeRole_NODE_ROLE_CONTROLLER, Pool: "controller", Addresses: []string{"10.99.0.12"}, EtcdPeerUrl: "https://10.99.0.12:2380",
		},
		"w2": {Role: pb.NodeRole_NODE_ROLE_WORKER, Pool: "batch", Addresses: texts(s.host("w2").addresses())},
	} {
		if got := p.Record.GetHosts()[name]; !proto.Equal(got, want) {
			t.Errorf("%s is recorded as %v", name, got)
		}
	}
	for name, file := range map[string]string{keys.KubernetesCA: "ca", keys.EtcdCA: "etcd/ca", keys.AggregationCA: "front-proxy-ca"} {
		file = bundle.PKIDir + "/" + file + ".crt"
		if !bytes.Equal(p.Keys[name].Public, s.Files[file].Content) || !slices.Contains(p.Record.GetKeyFiles(), file) {
			t.Errorf("the %s CA is not that of %s, or the file is not among %q", name, file, p.Record.GetKeyFiles())
		}
	}
	if !bytes.Equal(p.Keys[keys.ServiceAccount].Public, s.Files[bundle.PKIDir+"/sa.pub"].Content) {
		t.Error("the service-account key is another")
	}
	const policy = "/etc/kubernetes/audit-policy.yaml"
	if p.Record.GetFileDigests()[policy] != adoption.Digest(s.Files[policy].Content) || slices.Contains(p.Record.GetKeyFiles(), policy) {
		t.Errorf("the audit policy is not recorded as an ordinary file: %v", p.Record)
	}
	if text := string(p.File) + p.Report(); strings.Contains(text, "c2VjcmV0") || strings.Contains(text, "PRIVATE KEY") {
		t.Errorf("a key is shown:\n%s", text)
	}
}

func TestTheMinorsAreThoseOfAClusterFile(t *testing.T) {
	for minor, want := range map[int]bool{oldestMinor - 1: false, oldestMinor: true, newestMinor: true, newestMinor + 1: false} {
		c := defaults()
		c.KubernetesVersion = fmt.Sprintf("v1.%d.0", minor)
		_, err := config.Load(c.JSON(), config.Options{})
		if got := err == nil && !mentions(c.Warnings(), "kubernetesVersion:"); got != want {
			t.Errorf("a cluster file takes 1.%d: %t", minor, got)
		}
	}
}

func TestASoleControllerWithNoEndpointIsCalledDirectly(t *testing.T) {
	s := newSite(t)
	s.keep("c1", "w1")
	s.Endpoint = "10.99.0.11:6443"
	a := s.adoptable().Cluster.APIServer
	if len(a.Hosts) > 0 || a.UsesLocalProxy() || !slices.Equal(a.ExtraSANs, []string{"10.99.0.1", "api.example.com", "c1"}) {
		t.Errorf("hosts %q, names %q, local proxy %t", a.Hosts, a.ExtraSANs, a.UsesLocalProxy())
	}
}

func TestAPodRangeThatKubernetesDoesNotKnowIsTheUsersToGive(t *testing.T) {
	s := newSite(t)
	s.set(bundle.ControllerManager, "--cluster-cidr", "--allocate-node-cidrs")
	p := s.adoptable()
	wantLine(t, p.Changes, "network.podCIDR is a stand-in")
	wantLine(t, p.Cluster.ControllerManager.ExtraArgs, "--allocate-node-cidrs=false")
	file := p.Cluster.Clone()
	file.Network.PodCIDR = prefixes([]string{"192.168.0.0/16"})
	if found := p.Contradictions(file); len(found) > 0 {
		t.Errorf("refused: %q", found)
	}
}

func TestDualStackRangesAndMasksAreCarried(t *testing.T) {
	s := newSite(t)
	s.set(bundle.APIServer, "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112")
	s.set(bundle.ControllerManager, "--cluster-cidr=10.244.0.0/16,fd00:44::/56", "--node-cidr-mask-size-ipv4=25")
	// etcd's member is on the Node's second address.
	status := &s.host("c2").Node.Status
	status.Addresses = slices.Insert(status.Addresses, 0, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: "fd00::12"})
	p := s.adoptable()
	if n := p.Cluster.Network; n.PodCIDR.String() != "10.244.0.0/16,fd00:44::/56" || len(n.ServiceCIDR) != 2 || n.NodeMaskSize != 25 {
		t.Errorf("the network is %+v", n)
	}
	if got := p.Record.GetHosts()["c2"].GetAddresses(); !slices.Equal(got, []string{"10.99.0.12", "fd00::12"}) {
		t.Errorf("c2 has the addresses %q", got)
	}
}

func TestAMirrorOfImagesFollowsUpgrades(t *testing.T) {
	s := newSite(t)
	for _, program := range programs() {
		s.edit(program, func(_ *corev1.Pod, c *corev1.Container) {
			c.Image = strings.Replace(c.Image, upstreamRegistry, "mirror.test/k8s", 1)
		})
	}
	s.edit(bundle.Scheduler, func(_ *corev1.Pod, c *corev1.Container) { c.Image = "own.test/scheduler:patched" })
	images := s.adoptable().Cluster.Images
	want := map[string]string{bundle.Etcd: "mirror.test/k8s/etcd:3.6.5-0", bundle.Scheduler: "own.test/scheduler:patched"}
	if images.Registry != "mirror.test/k8s" || !maps.Equal(images.Overrides, want) {
		t.Errorf("the images are %+v", images)
	}
}

func TestHostsThatDifferAreNamed(t *testing.T) {
	s := newSite(t)
	setArgs(mainContainer(s.host("c2").StaticPods[bundle.APIServer], ""), "--oidc-client-id=hunter2", "--audit-log-maxage=9")
	mainContainer(s.host("c3").StaticPods[bundle.Scheduler], "").Env = []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: "hunter2"}}
	s.host("c3").Certificate.DNSNames = append(s.host("c3").Certificate.DNSNames, "Late.example.com")
	s.host("c2").configure(`{"maxPods":20}`)
	s.host("c3").Node.Spec.Taints = nil
	s.host("c1").StaticPods["kube-vip"] = &corev1.Pod{}
	p := s.adoptable()
	wantLine(t, p.Differences, "kube-apiserver on c2", "--audit-log-maxage, --oidc-client-id will be as on c1")
	wantLine(t, p.Differences, "kube-scheduler on c3", "HTTPS_PROXY")
	wantLine(t, p.Differences, "certificate on c3", "late.example.com")
	wantLine(t, p.Cluster.APIServer.ExtraSANs, "late.example.com")
	wantLine(t, p.Differences, "kubelet of c2", "maxPods")
	wantLine(t, p.Differences, "c1: it keeps the taint node-role.kubernetes.io/control-plane")
	wantLine(t, p.Untouched, "kube-vip (c1)")
	if pool, _ := p.Cluster.Pool(config.ControllerPool); len(pool.Taints) > 0 || pool.HasDefaultTaint() {
		t.Errorf("c3 would get a taint: %+v", pool)
	}
	if strings.Contains(p.Report(), "hunter2") {
		t.Errorf("a value is shown:\n%s", p.Report())
	}
}

func TestOnlyLabelsAndTaintsThatAPoolCanKeepMakeOne(t *testing.T) {
	s := newSite(t)
	for i, h := range s.Hosts {
		h.Node.Labels["asset"], h.Node.Labels["topology.kubernetes.io/zone"] = fmt.Sprint(i), fmt.Sprint(i%2)
	}
	w1 := s.host("w1").Node
	w1.Labels["node-role.kubernetes.io/web"], w1.Labels["vendor.test/gpu"] = "", "true"
	var owned metav1.ManagedFieldsEntry
	s.check(json.Unmarshal([]byte(`{"manager":"discovery","fieldsV1":{"f:metadata":{"f:labels":{"f:vendor.test/gpu":{}}}}}`), &owned))
	w1.ManagedFields = append(w1.ManagedFields, owned)
	w1.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	p := s.adoptable()
	pool, _ := p.Cluster.Pool(p.Record.GetHosts()["w1"].GetPool())
	want := map[string]string{"node-role.kubernetes.io/web": ""}
	if pool.Name != config.DefaultPool || len(pool.Taints) > 0 || !maps.Equal(pool.Labels, want) {
		t.Errorf("w1 is in %+v", pool)
	}
	wantLine(t, p.Untouched, "labels", "asset", "vendor.test/gpu")
	wantLine(t, p.Untouched, "taints", corev1.TaintNodeUnschedulable)
}
