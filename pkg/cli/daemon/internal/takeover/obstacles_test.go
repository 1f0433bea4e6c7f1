package takeover

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
)

func (s *site) setVersion(version string) {
	for _, program := range programs()[:3] {
		s.edit(program, func(_ *corev1.Pod, c *corev1.Container) { c.Image = upstreamRegistry + "/" + program + ":" + version })
	}
	for _, h := range s.Hosts {
		if h.Node.Status.NodeInfo.KubeletVersion = version; h.isController() {
			h.Version = version
		}
	}
}

func (s *site) setEtcd(tag, running string) {
	s.edit(bundle.Etcd, func(_ *corev1.Pod, c *corev1.Container) { c.Image = upstreamRegistry + "/etcd:" + tag })
	for i := range s.Members {
		s.Members[i].Report.Version = running
	}
}

// faults are by the words that their obstacle must have, with commas between them.
func faults() map[string]func(*site) {
	const api = bundle.APIServer
	return map[string]func(*site){
		"etcd is external,restore a snapshot": func(s *site) { delete(s.Programs, bundle.Etcd); s.Members = nil },
		"kubernetes CA,no key,/pki/ca.key":    func(s *site) { s.check(os.Remove(s.o.onHost(bundle.PKIDir + "/ca.key"))) },
		"aggregation CA,no key": func(s *site) {
			_, other := newKey()
			s.write(bundle.PKIDir+"/front-proxy-ca.key", other)
		},
		"KMS": func(s *site) {
			s.write("/etc/kubernetes/enc/enc.yaml", strings.Replace(encryptionFile, "{identity: {}}",
				"{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///run/kms.sock'}}", 1))
		},
		"sa.key,missing":                   func(s *site) { s.check(os.Remove(s.o.onHost(bundle.PKIDir + "/sa.key"))) },
		"signed elsewhere":                 func(s *site) { s.set(api, "--service-account-signing-endpoint=/run/signer.sock") },
		"v1.32.9 is too old,kubeadm":       func(s *site) { s.setVersion("v1.32.9") },
		"too new":                          func(s *site) { s.setVersion("v1.38.0") },
		"none of upstream's":               func(s *site) { s.setVersion("v1.34.3+vendor.1") },
		"mixed,the kubelet v1.33.4 on w1":  func(s *site) { s.host("w1").Node.Status.NodeInfo.KubeletVersion = "v1.33.4" },
		"w2: not Ready":                    func(s *site) { s.host("w2").Node.Status.Conditions, s.host("w2").KubeletConfig = nil, nil },
		"w1: not Linux":                    func(s *site) { s.host("w1").Node.Status.NodeInfo.OperatingSystem = "windows" },
		"w1,no InternalIP":                 func(s *site) { s.host("w1").Node.Status.Addresses = nil },
		"w1, w2,one address":               func(s *site) { s.host("w1").Node.Status.Addresses = s.host("w2").Node.Status.Addresses },
		"w1,enableDebuggingHandlers":       func(s *site) { s.host("w1").KubeletConfig = nil },
		"w1,an Eyewall cluster already":    func(s *site) { s.host("w1").Node.Labels[bundle.NodeIDLabel] = "x" },
		"c2: kube-scheduler does not run":  func(s *site) { delete(s.host("c2").StaticPods, bundle.Scheduler) },
		"2 controllers":                    func(s *site) { s.keep("c1", "c2") },
		"none of the cluster's,--name":     func(s *site) { s.Self = "" },
		"c2 is a learner":                  func(s *site) { s.Members[1].Learner = true },
		"c3 does not answer":               func(s *site) { s.Members[2].Report = etcd.Report{} },
		"NOSPACE":                          func(s *site) { s.Members[0].Report.Alarms = []etcd.Alarm{{Kind: "NOSPACE"}} },
		"different versions":               func(s *site) { s.Members[0].Report.Version = "3.5.24" },
		"peer URL,2380":                    func(s *site) { s.Members[0].PeerURL = "https://10.99.0.11:2390" },
		"etcd 3.5.9 is not supported":      func(s *site) { s.setEtcd("3.5.9-0", "3.5.9") },
		"does not tell the version,3.6.5":  func(s *site) { s.setEtcd("latest", "3.6.5") },
		"--secure-port=443,6443":           func(s *site) { s.set(api, "--secure-port=443") },
		"--etcd-prefix=/other":             func(s *site) { s.set(api, "--etcd-prefix=/other") },
		"lies in the service range":        func(s *site) { s.set(api, "--service-cluster-ip-range=10.96.0.0/12") },
		"etcd does not keep its data":      func(s *site) { s.set(bundle.Etcd, "--data-dir=/var/lib/etcd/data") },
		"does not run as,--v":              func(s *site) { setArgs(mainContainer(s.Programs[api], ""), "--v=2") },
		"kubelet of w1,staticPodPath":      func(s *site) { s.host("w1").configure(`{"staticPodPath":"/etc/kubelet.d"}`) },
		"kubelet of w1,clusterDomain":      func(s *site) { s.host("w1").configure(`{"clusterDomain":"other.local"}`) },
		"kubelet of c2,cpuManagerPolicy":   func(s *site) { s.host("c2").configure(`{"cpuManagerPolicy":"static"}`) },
		"kubelet.config.unheardOf":         func(s *site) { s.host("w1").configure(`{"unheardOf":1}`) },
		"kubelet of w1,--root-dir is /big": func(s *site) { s.host("w1").KubeletArgs = []string{"--root-dir", "/big"} },
		"no controller's InternalIP":       func(s *site) { s.Members[1].Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.9")} },
		"c3,--encryption-provider-config,must agree": func(s *site) {
			setArgs(mainContainer(s.host("c3").StaticPods[api], ""), "--encryption-provider-config")
		},
		"--cluster-signing-cert-file names another CA": func(s *site) {
			s.set(bundle.ControllerManager, "--cluster-signing-cert-file="+bundle.PKIDir+"/front-proxy-ca.crt")
		},
		"c1, c2, c3 is not signed": func(s *site) { s.writeCA("ca") },
		"kube-scheduler is started through another": func(s *site) {
			s.edit(bundle.Scheduler, func(_ *corev1.Pod, c *corev1.Container) { c.Command = []string{"sh", "-c", "kube-scheduler"} })
		},
		"kube-apiserver.yaml.bak also describes": func(s *site) {
			s.write(bundle.ManifestPath(api)+".bak", string(testca.Must(s.o.readFile(bundle.ManifestPath(api)))))
			s.check(readManifests(s.o, s.Facts))
		},
		"/run/k/s,only its owner": func(s *site) {
			s.write("/etc/egress/egress.yaml", "egressSelections: [{connection: {transport: {uds: {udsName: /run/k/s}}}}]")
			s.mkdir("/run/k")
			// The path of a socket is short, so it is made from within its folder.
			s.t.Chdir(s.o.onHost("/run/k"))
			listener := testca.Must(net.Listen("unix", "s"))
			s.t.Cleanup(func() { _ = listener.Close() })
			s.check(os.Chmod("s", 0o700))
			s.mount(api, "/etc/egress", "/etc/egress", true)
			s.mount(api, "/run/k", "/run/k", false)
			s.set(api, "--egress-selector-config-file=/etc/egress/egress.yaml")
		},
		"its container backup mounts /etc/kubernetes/pki/etcd": func(s *site) {
			s.edit(bundle.Etcd, func(pod *corev1.Pod, c *corev1.Container) {
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "backup", Image: "backup:1", VolumeMounts: c.VolumeMounts})
			})
		},
	}
}

func TestEachObstacleIsNamedWithAWayOut(t *testing.T) {
	for words, fault := range faults() {
		t.Run(words, func(t *testing.T) {
			s := newSite(t)
			fault(s)
			p := s.plan()
			wantLine(t, p.Obstacles, strings.Split(words, ",")...)
			for _, obstacle := range p.Obstacles {
				if !strings.Contains(obstacle, "; ") {
					t.Errorf("no way out: %s", obstacle)
				}
			}
		})
	}
}

func TestObstaclesAreToldAllAtOnce(t *testing.T) {
	s, all := newSite(t), faults()
	chosen := []string{
		"etcd is external,restore a snapshot", "kubernetes CA,no key,/pki/ca.key", "KMS", "v1.32.9 is too old,kubeadm", "w2: not Ready",
	}
	for _, words := range chosen {
		all[words](s)
	}
	p := s.plan()
	for _, words := range chosen {
		wantLine(t, p.Obstacles, strings.Split(words, ",")...)
	}
	if len(p.Obstacles) != len(chosen) {
		t.Errorf("%d faults gave:\n%s", len(chosen), Refusal(p.Obstacles))
	}
}

func TestWhatThisHostShowsIsToldWhileKubernetesIsOutOfReach(t *testing.T) {
	s := newSite(t)
	faults()["KMS"](s)
	// With no manifest of etcd and no kubeconfig, nothing is dialled.
	s.check(os.Remove(s.o.onHost(bundle.ManifestPath(bundle.Etcd))))
	p := Translate(testca.Must(Gather(t.Context(), s.o)))
	for _, words := range []string{"KMS", "etcd is external", "Kubernetes could not be read (/etc/kubernetes/admin.conf"} {
		wantLine(t, p.Obstacles, words)
	}
	if p.File != nil {
		t.Errorf("there is a file:\n%s", p.File)
	}
}

func TestOnlyAControllerOfAKnownToolIsRead(t *testing.T) {
	for want, o := range map[string]Options{
		"run this on a controller": {Tool: adoption.Kubeadm, Root: t.TempDir()},
		"write kubeadm or typhoon": {Tool: "kops", Root: t.TempDir()},
	} {
		if _, err := Gather(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFileThatContradictsTheClusterIsRefused(t *testing.T) {
	p := newSite(t).adoptable()
	for want, edit := range map[string]func(*config.Cluster){
		"kubernetesVersion: the file has v1.35.0 and the cluster v1.34.3": func(c *config.Cluster) { c.KubernetesVersion = "v1.35.0" },

		"network.provider":      func(c *config.Cluster) { c.Network.Provider = config.Flannel },
		"network.podCIDR":       func(c *config.Cluster) { c.Network.PodCIDR = prefixes([]string{"10.244.0.0/17"}) },
		"network.serviceCIDR":   func(c *config.Cluster) { c.Network.ServiceCIDR = prefixes([]string{"10.96.0.0/24"}) },
		"network.domain":        func(c *config.Cluster) { c.Network.Domain = "other.local" },
		"network.nodeMaskSize":  func(c *config.Cluster) { c.Network.NodeMaskSize = 25 },
		"apiServer.hosts[0]":    func(c *config.Cluster) { c.APIServer.Hosts = nil },
		"apiServer.aggregation": func(c *config.Cluster) { c.APIServer.Aggregation = false },
		"serviceAccountIssuer":  func(c *config.Cluster) { c.APIServer.ServiceAccountIssuer = "https://other.test" },
		"etcd 3.6.5":            func(c *config.Cluster) { delete(c.Images.Overrides, bundle.Etcd) },
		"overrides.kube-sched":  func(c *config.Cluster) { c.Images.Overrides[bundle.Scheduler] = "own.test/scheduler:v1.35.0" },
		"the pool batch, of w2": func(c *config.Cluster) { c.NodePools = slices.Delete(c.NodePools, 0, 1) },
		"w2,cpuManagerPolicy":   func(c *config.Cluster) { c.NodePools[0].Kubelet.Config = []byte(`{"cpuManagerPolicy":"static"}`) },
		"": func(c *config.Cluster) {
			c.Name, c.APIServer.ExtraArgs, c.APIServer.LocalProxy = "prod", nil, new(true)
			c.APIServer.Hosts, c.Images.Overrides[bundle.Etcd] = append(c.APIServer.Hosts, "more.test"), "mirror.test/etcd:v3.6.5"
			c.NodePools[0].Kubelet.Config = []byte(`{"cpuManagerPolicy":"none"}`)
		},
	} {
		file := p.Cluster.Clone()
		edit(file)
		found := p.Contradictions(file)
		if want == "" && len(found) > 0 || want != "" && (len(found) != 1 || !mentions(found, strings.Split(want, ",")...)) {
			t.Errorf("want %q alone, got %q", want, found)
		}
	}
}
