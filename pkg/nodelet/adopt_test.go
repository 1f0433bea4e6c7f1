package nodelet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/host/files"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/internal/testca"
	"github.com/eyewall-k8s/eyewall/pkg/nodelet/internal/takeover"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func TestAResetLosesNothingOfTheOldTools(t *testing.T) {
	const ca, serving, data = bundle.PKIDir + "/ca.crt", bundle.KubeletDir + "/pki/kubelet.key", bundle.EtcdDataDir + "/member/snap/db"
	manifest := bundle.ManifestPath(bundle.Etcd)
	old := map[string]string{ca: "ca", serving: "key", data: "data", manifest: "metadata: {name: etcd, namespace: kube-system}"}
	for _, stage := range []pb.AdoptionStage{adoption.Watching, adoption.Kubelets, adoption.ControlPlane, adoption.Addons} {
		t.Run(stage.String(), func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			host := Host{Root: t.TempDir()}
			for path, text := range old {
				must(os.MkdirAll(filepath.Dir(host.path(path)), 0o755))
				must(os.WriteFile(host.path(path), []byte(text), 0o600))
			}
			must(host.mark(true))
			if stage > adoption.Watching {
				tree := testca.Must(files.Open(host.Root, inventoryPath))
				order := takeover.Order{Tool: adoption.Kubeadm, ControlPlane: stage >= adoption.ControlPlane}
				if order.Want.Files = []*pb.File{{Path: ca}}; order.ControlPlane {
					order.Want.Files = append(order.Want.Files, &pb.File{Path: manifest})
				}
				taking := testca.Must(takeover.Open(host.Root, &handover{Host: host, tree: tree}, func(string) {}))
				if must(taking.Take(t.Context(), order)); stage == adoption.Addons {
					must(taking.Commit())
				}
				testca.Must(tree.Sync(order.Want))
				must(tree.Close())
			}
			if got, want := GoesBackTo(host) == adoption.Kubeadm, stage < adoption.Addons; got != want {
				t.Errorf("the host would go back: %t, want %t", got, want)
			}

			must(Reset(t.Context(), host, func(string) {}))
			must(Reset(t.Context(), host, func(string) {}))
			for path, text := range old {
				switch {
				case stage < adoption.Addons:
				case path == data:
					path = bundle.EtcdDataDir + "/member.reset-*/snap/db"
				default:
					path = takeover.Dir + path
				}
				if found := testca.Must(filepath.Glob(host.path(path))); len(found) != 1 || string(testca.Must(os.ReadFile(found[0]))) != text {
					t.Errorf("%s does not hold the old file", path)
				}
			}
			if _, err := os.Stat(host.path(stateDir)); err == nil {
				t.Errorf("%s is left", stateDir)
			}
		})
	}
}
