package takeover

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	"github.com/eyewall-k8s/eyewall/pkg/pki"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const uncut = -1

var reversible = []pb.AdoptionStage{adoption.Watching, adoption.Kubelets, adoption.ControlPlane}

func TestAHostGoesBackToJustWhatItWas(t *testing.T) {
	ca := testca.New(t)
	for _, l := range layouts {
		h := newHost(t, ca, l)
		before := h.snapshot()
		for _, stage := range []pb.AdoptionStage{
			adoption.Watching, adoption.Kubelets, adoption.ControlPlane, adoption.ControlPlane, adoption.Kubelets, adoption.Watching,
			adoption.ControlPlane, adoption.Watching,
		} {
			if h.apply(stage, uncut); stage == adoption.Watching {
				h.expectAsBefore(before, false)
			}
			h.expectNothingLost(before)
		}
		h.close()
	}
}

func TestAHostEndsWholeWhereverItsWorkIsCut(t *testing.T) {
	ca := testca.New(t)
	rapid.Check(t, func(t *rapid.T) {
		h := newHost(t, ca, rapid.SampledFrom(layouts).Draw(t, "layout"))
		defer h.close()
		before := h.snapshot()
		attempts := func(stages []pb.AdoptionStage) {
			for range rapid.IntRange(1, 8).Draw(t, "attempts") {
				stage, changes := rapid.SampledFrom(stages).Draw(t, "stage"), int(rapid.Uint64().Draw(t, "changes")%90)
				if h.apply(stage, changes); rapid.Bool().Draw(t, "power cut") {
					h.boot()
				} else {
					h.restart()
				}
				h.expectNothingLost(before)
			}
		}
		if attempts(reversible); rapid.Bool().Draw(t, "abort") {
			h.apply(adoption.Watching, uncut)
			h.expectAsBefore(before, true)
			return
		}
		attempts([]pb.AdoptionStage{adoption.Addons, adoption.Done})
		h.apply(adoption.Done, uncut)
		h.boot()
		h.apply(adoption.Done, uncut)
		h.expectNothingLost(before)
	})
}

var stride = flag.Int("stride", 9, "cut the power at each step that is a multiple of this; 1 tries them all")

func TestAnyStepCanBeTheLastBeforeAPowerCut(t *testing.T) {
	ca := testca.New(t)
	for _, l := range []hostLayout{{adoption.Kubeadm, true, true}, {adoption.Typhoon, true, false}} {
		for _, way := range [][2]pb.AdoptionStage{{adoption.Watching, adoption.ControlPlane}, {adoption.ControlPlane, adoption.Watching}} {
			h := newHost(t, ca, l)
			before := h.snapshot()
			for changes, whole := 0, false; !whole; changes += *stride {
				h.apply(way[0], uncut)
				whole = h.apply(way[1], changes)
				h.boot()
				// After odd cuts the host turns round.
				h.apply(way[changes%2], uncut)
				h.apply(adoption.Watching, uncut)
				h.expectAsBefore(before, true)
			}
			h.close()
		}
	}
}

func TestWhatOurPodsWroteGoesToTheOldOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root changes owners")
	}
	h := newHost(t, testca.New(t), hostLayout{adoption.Typhoon, true, false})
	defer h.close()
	h.write("/var/log/syslog", nil, 0o600, 0)
	h.must(os.Symlink(h.root+"/var/log/syslog", h.root+auditDir+"/link"))
	expect := func(owners map[string]int) {
		for path, uid := range owners {
			if is := ownerOf(testca.Must(os.Stat(h.root + path))); is.UID != uid {
				t.Errorf("%s belongs to %d, want %d", path, is.UID, uid)
			}
		}
	}
	h.apply(adoption.ControlPlane, uncut)
	expect(map[string]int{etcdDatabase: etcdUser, auditDir + "/audit.log": apiServerUser, "/var/log/syslog": 0, bundle.PKIDir + "/ca.key": 0})
	h.write(bundle.EtcdLogDir+"/1.wal", nil, 0o600, etcdUser)
	h.apply(adoption.Kubelets, uncut)
	expect(map[string]int{bundle.EtcdLogDir + "/1.wal": 232, auditDir + "/audit.log": 0, auditDir + "/shipper.position": 1000})
}

func TestTheEndSetsAsideOnlyTheToolsOwnUnusedFiles(t *testing.T) {
	h := newHost(t, testca.New(t), hostLayout{adoption.Kubeadm, true, false})
	defer h.close()
	h.apply(adoption.Addons, uncut)
	end := testca.Must(Open(h.root, h, nil))
	kept := testca.Must(end.Finish(func(path string) bool { return path == bundle.PKIDir+"/apiserver.key" }))
	if want := []string{bundle.PKIDir + "/apiserver.key", bundle.KubernetesDir + "/super-admin.conf"}; !slices.Equal(kept, want) {
		t.Errorf("kept %v, want %v", kept, want)
	}
	for path := range strings.FieldsSeq("admin.conf super-admin.conf pki/ca.crt pki/etcd/ca.crt pki/oidc-ca.crt manifests/kube-vip.yaml") {
		if !h.has(bundle.KubernetesDir + "/" + path) {
			t.Errorf("%s is gone", path)
		}
	}
	for path := range strings.FieldsSeq("kubelet.conf scheduler.conf pki/ca.key pki/etcd/ca.key pki/etcd/peer.key manifests/sched.json") {
		if path = bundle.KubernetesDir + "/" + path; h.has(path) || !h.has(Dir+path) {
			t.Errorf("%s was not set aside", path)
		}
	}
	if mode := testca.Must(os.Stat(h.root + Dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("%s has mode %o", Dir, mode)
	}

	done := h.snapshot()
	h.must(end.GiveBack(t.Context()))
	h.expectAsBefore(done, false)
}

func TestAnOldUnitWhoseFenceIsRemovedIsStoppedAgain(t *testing.T) {
	h := newHost(t, testca.New(t), hostLayout{adoption.Kubeadm, false, false})
	defer h.close()
	h.apply(adoption.Kubelets, uncut)
	h.must(os.Remove(h.root + fencePath(KubeletUnit)))
	h.boot()
	if !h.units[KubeletUnit] {
		t.Fatal("the old kubelet did not start")
	}
	h.apply(adoption.Kubelets, uncut)
}

func TestASecondAdoptionKeepsTheFilesOfTheFirst(t *testing.T) {
	h := newHost(t, testca.New(t), hostLayout{adoption.Kubeadm, false, false})
	defer h.close()
	h.apply(adoption.Done, uncut)
	again := testca.Must(Open(h.root, h, func(string) {}))
	h.must(again.Take(t.Context(), Order{Tool: adoption.Kubeadm, Node: "another"}))
	if found, _ := filepath.Glob(h.root + Dir + "-*" + kubeadmKubeconfig); len(found) != 1 || !again.Reversible() {
		t.Errorf("the first adoption's files are at %v, and the second is reversible: %t", found, again.Reversible())
	}
}

func TestADamagedJournalStopsEverything(t *testing.T) {
	h := newHost(t, testca.New(t), layouts[0])
	defer h.close()
	h.write(journalPath, []byte("{"), 0o600, 0)
	if _, err := Open(h.root, h, nil); err == nil || !strings.Contains(err.Error(), journalPath) {
		t.Errorf("got %v", err)
	}
}

func TestTheIdentityIsTheOneThatTheKubeletPresents(t *testing.T) {
	ca := testca.New(t)
	h := newHost(t, ca, hostLayout{adoption.Kubeadm, false, true})
	defer h.close()
	for name, c := range map[string]struct {
		ca     *testca.CA
		node   string
		stored bool
	}{
		"a renewed one":  {ca, "n1", true},
		"another node's": {ca, "n2", false},
	} {
		store := c.ca.Issue(pki.Leaf{CommonName: nodeUserPrefix + c.node, Client: true})
		h.write(bundle.KubeletClientCertificate, []byte(store.Certificate+store.Key), 0o600, 0)
		if id := testca.Must(ReadIdentity(h.root, kubeadmKubeconfig)); id.stored != c.stored || id.Name() != "n1" {
			t.Errorf("with %s in the store: %s, stored %t", name, id.Name(), id.stored)
		}
	}
	token := kubeconfig.Config{Cluster: "c", User: "u", Server: "https://old:6443", CAFile: "/ca.crt", Token: "hunter2"}
	for _, text := range [][]byte{testca.Must(token.YAML()), []byte("users: hunter2")} {
		h.write(kubeadmKubeconfig, text, 0o600, 0)
		if _, err := ReadIdentity(h.root, kubeadmKubeconfig); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestObstacles(t *testing.T) {
	ca := testca.New(t)
	for want, spoil := range map[string]func(*host, *Survey){
		"":                    func(*host, *Survey) {},
		"--root-dir is /data": func(_ *host, s *Survey) { s.Kubelet.Args = append(s.Kubelet.Args, "--root-dir=/data") },
		"--cri-socket=/run/crio": func(_ *host, s *Survey) {
			s.Kubelet.Args = append(s.Kubelet.Args, "--container-runtime-endpoint=/run/crio")
		},
		"--name n1": func(_ *host, s *Survey) { s.Name = "n2" },
		"staticPodPath is /pods": func(h *host, _ *Survey) {
			h.write(bundle.KubeletDir+"/config.yaml", []byte("staticPodPath: /pods"), 0o600, 0)
		},
		"holds no member's data": func(h *host, _ *Survey) { h.must(os.RemoveAll(h.root + bundle.EtcdLogDir)) },
		"no manifest of etcd":    func(h *host, _ *Survey) { h.must(os.Remove(h.root + bundle.ManifestPath(bundle.Etcd))) },
		"move the spare": func(h *host, _ *Survey) {
			h.write(bundle.ManifestDir+"/etcd.bak", manifest(bundle.Etcd, theirs), 0o600, 0)
		},
		"cannot be kept": func(h *host, _ *Survey) { h.must(os.Remove(h.root + bundle.KubeletClientCertificate)) },
		"have it renewed": func(h *host, _ *Survey) {
			brief := ca.Issue(pki.Leaf{CommonName: nodeUserPrefix + "n1", Client: true, Lifetime: time.Minute})
			h.write(bundle.KubeletClientCertificate, []byte(brief.Certificate+brief.Key), 0o600, 0)
		},
	} {
		h := newHost(t, ca, layouts[0])
		h.write(bundle.EtcdLogDir+"/0.wal", nil, 0o600, 0)
		s := Survey{Root: h.root, Tool: h.tool, Name: "n1", Controller: true, RuntimeEndpoint: "unix:///run/containerd", Kubelet: &Kubelet{
			Args: []string{"--kubeconfig=" + kubeadmKubeconfig, "--config=" + bundle.KubeletDir + "/config.yaml", "--root-dir=/var/lib/kubelet/"},
		}}
		spoil(h, &s)
		got := s.fileObstacles(time.Now())
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want) || !strings.Contains(got[0], "; ")) {
			t.Errorf("want %q with a way out, got %q", want, got)
		}
		h.close()
	}
}

func TestFlagsAreSpelledOneWay(t *testing.T) {
	got := joinFlags(strings.Fields("--config /a -v 2 --fail-swap-on --node_labels=a=b,c= --oom-score-adj -999 --rotate-certificates"))
	want := strings.Fields("--config=/a --v=2 --fail-swap-on=true --node-labels=a=b,c= --oom-score-adj=-999 --rotate-certificates=true")
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzJoinFlags(f *testing.F) {
	f.Add("--config /a -v 2 --x --y=-1 - -- -9")
	f.Fuzz(func(t *testing.T, line string) {
		for _, flag := range joinFlags(strings.Split(line, " ")) {
			if !strings.HasPrefix(flag, "--") || !strings.Contains(flag, "=") {
				t.Errorf("%q gives %q", line, flag)
			}
		}
	})
}
