package takeover

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"maps"
	"math/big"
	"net"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/etcd"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
)

const encryptionFile = `{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, resources: [{resources: [secrets],
  providers: [{aescbc: {keys: [{name: key1, secret: c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3I=}]}}, {identity: {}}]}]}`

// site is a cluster that the real kubeadm made, with three controllers and two workers, as testdata/kubeadm
// records it. Its keys are the test's own. This host is c1, whose files are beneath a temporary root.
type site struct {
	*Facts
	t *testing.T
	o Options
}

func readJSON[T any](t *testing.T, name string, into *T) {
	t.Helper()
	if err := json.Unmarshal(testca.Must(os.ReadFile("testdata/kubeadm/"+name+".json")), into); err != nil {
		t.Fatal(err)
	}
}

func newKey() (*ecdsa.PrivateKey, string) {
	key := testca.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: testca.Must(x509.MarshalECPrivateKey(key))}))
}

func certify(template, parent *x509.Certificate, key *ecdsa.PrivateKey) *x509.Certificate {
	template.SerialNumber, template.NotBefore, template.NotAfter = big.NewInt(1), time.Now().Add(-time.Hour), time.Now().AddDate(10, 0, 0)
	return testca.Must(x509.ParseCertificate(testca.Must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), key))))
}

// writeCA makes NAME.crt and NAME.key in the folder of kubeadm's keys.
func (s *site) writeCA(name string) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, keyPEM := newKey()
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	ca = certify(ca, ca, key)
	s.write(bundle.PKIDir+"/"+name+".crt", string(pki.EncodeCertificate(ca)))
	s.write(bundle.PKIDir+"/"+name+".key", keyPEM)
	return ca, key
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, o: Options{Tool: adoption.Kubeadm, Root: t.TempDir()}, Facts: &Facts{
		Tool: adoption.Kubeadm, Now: time.Now(), Name: "kubernetes", Endpoint: "10.99.0.1:8443", Self: "c1", Programs: map[string]*corev1.Pod{},
	}}
	s.check(os.CopyFS(s.o.Root, os.DirFS("testdata/kubeadm/host")))
	s.check(readManifests(s.o, s.Facts))
	s.mkdir("/var/log/kubernetes/audit")
	s.mkdir("/usr/libexec/kubernetes/kubelet-plugins/volume/exec")
	s.write("/etc/kubernetes/enc/enc.yaml", encryptionFile)
	s.writeCA("etcd/ca")
	s.writeCA("front-proxy-ca")
	ca, caKey := s.writeCA("ca")
	signer, signerPEM := newKey()
	s.write(bundle.PKIDir+"/sa.key", signerPEM)
	public := testca.Must(x509.MarshalPKIXPublicKey(signer.Public()))
	s.write(bundle.PKIDir+"/sa.pub", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))

	var nodes []corev1.Node
	var pods []corev1.Pod
	var kubelets map[string]struct {
		Config json.RawMessage
		Args   []string
	}
	readJSON(t, "nodes", &nodes)
	readJSON(t, "pods", &pods)
	readJSON(t, "kubelets", &kubelets)
	readJSON(t, "addons", s.Facts)
	s.Hosts = hostsOf(nodes, pods)
	for i, h := range s.Hosts {
		if h.KubeletConfig, h.KubeletArgs = kubelets[h.name()].Config, kubelets[h.name()].Args; !h.isController() {
			continue
		}
		own := h.addresses()[0]
		h.Version, h.Certificate = "v1.34.3", certify(&x509.Certificate{
			DNSNames: []string{
				h.name(), "api.example.com", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
			},
			IPAddresses: []net.IP{net.ParseIP("10.96.0.1"), own.AsSlice(), net.ParseIP("10.99.0.1")},
		}, ca, caKey)
		s.Members = append(s.Members, Member{
			Member:    etcd.Member{ID: uint64(i + 1), Name: h.name(), PeerURL: "https://" + own.String() + ":2380"},
			Addresses: h.addresses(), Report: etcd.Report{Leader: 1, Version: "3.6.5"},
		})
	}
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) mkdir(dir string) {
	s.check(os.MkdirAll(s.o.onHost(dir), 0o755))
	s.check(os.Chmod(s.o.onHost(dir), 0o755))
}

func (s *site) write(file, content string) {
	s.mkdir(path.Dir(file))
	s.check(os.WriteFile(s.o.onHost(file), []byte(content), 0o600))
}

func (s *site) host(name string) *Host {
	return where(s.Hosts, func(h *Host) bool { return h.name() == name })[0]
}

// edit changes a program's pod on every controller, and its manifest on this one.
func (s *site) edit(program string, change func(*corev1.Pod, *corev1.Container)) {
	change(s.Programs[program], mainContainer(s.Programs[program], program))
	for _, h := range where(s.Hosts, (*Host).isController) {
		change(h.StaticPods[program], mainContainer(h.StaticPods[program], program))
	}
}

// setArgs replaces flags by name. One with no "=" is only removed.
func setArgs(c *corev1.Container, args ...string) {
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		c.Command = slices.DeleteFunc(c.Command, func(old string) bool { return strings.HasPrefix(old, name+"=") })
	}
	c.Command = append(c.Command, slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !strings.Contains(arg, "=") })...)
}

func (s *site) set(program string, args ...string) {
	s.edit(program, func(_ *corev1.Pod, c *corev1.Container) { setArgs(c, args...) })
}

func (s *site) mount(program, hostPath, mountPath string, readOnly bool) {
	s.edit(program, func(pod *corev1.Pod, c *corev1.Container) {
		name := label(mountPath)
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mountPath, ReadOnly: readOnly})
	})
}

// configure lays a JSON object over the settings of a host's kubelet.
func (h *Host) configure(overlay string) {
	settings := fieldsOf(h.KubeletConfig)
	maps.Copy(settings, fieldsOf([]byte(overlay)))
	h.KubeletConfig = settings.object()
}

// keep removes all other hosts, with their members of etcd.
func (s *site) keep(names ...string) {
	s.Hosts = where(s.Hosts, func(h *Host) bool { return slices.Contains(names, h.name()) })
	s.Members = slices.DeleteFunc(s.Members, func(m Member) bool { return !slices.Contains(names, m.Name) })
}

// plan reads this host's files as Gather does, and translates.
func (s *site) plan() *Plan {
	s.Files, s.PrivateKeys = map[string]File{}, nil
	readKubeadmKeys(s.o, s.Facts)
	for program, pod := range s.Programs {
		readNamedFiles(s.o, s.Facts, pod, mainContainer(pod, program))
	}
	return Translate(s.Facts)
}

// adoptable is plan for a cluster that must have no obstacles.
func (s *site) adoptable() *Plan {
	s.t.Helper()
	p := s.plan()
	if len(p.Obstacles) > 0 {
		s.t.Fatalf("%s\n%s", p.File, p.Report())
	}
	return p
}

// mentions reports whether one line has all the words.
func mentions(lines []string, words ...string) bool {
	return slices.ContainsFunc(lines, func(line string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) })
	})
}

func wantLine(t *testing.T, lines []string, words ...string) {
	t.Helper()
	if !mentions(lines, words...) {
		t.Errorf("no line has %q:\n%s", words, strings.Join(lines, "\n"))
	}
}

// clone shares the host's files, and nothing else that a test changes.
func (s *site) clone() *site {
	facts := *s.Facts
	pods := func(all map[string]*corev1.Pod) map[string]*corev1.Pod {
		all = maps.Clone(all)
		for name, pod := range all {
			all[name] = pod.DeepCopy()
		}
		return all
	}
	facts.Programs, facts.Hosts = pods(s.Programs), nil
	for _, h := range s.Hosts {
		twin := *h
		twin.StaticPods = pods(h.StaticPods)
		facts.Hosts = append(facts.Hosts, &twin)
	}
	return &site{&facts, s.t, s.o}
}
