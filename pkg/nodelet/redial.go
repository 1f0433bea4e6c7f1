package nodelet

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/kube"
	"github.com/eyewall-k8s/eyewall/pkg/render"
	"github.com/eyewall-k8s/eyewall/pkg/watch"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

const (
	// kubeletClientPath is the apiserver's certificate for its calls to kubelets.
	kubeletClientPath = bundle.PKIDir + "/" + bundle.APIServer + "/kubelet-client.pem"
	// certificateCache is just over the second for which an apiserver remembers that file.
	certificateCache = 1100 * time.Millisecond
	// redialTimeout keeps an apiserver that hangs from holding up the bundle.
	redialTimeout = 5 * time.Second
)

// ownAPIServer is how a controller calls its own as an admin.
func (m *machine) ownAPIServer() *pb.Endpoint {
	address := netip.AddrPortFrom(m.addresses[0], bundle.APIServerPort)
	return &pb.Endpoint{Url: "https://" + address.String(), CaFile: render.CAFile, CertificateFile: render.ApplierClientFile}
}

// reloadKubeletClient makes the one call that fails when a running apiserver loads a new certificate, so that no user does.
// A gate's check then tries the new certificate too, and not a connection from before.
func (a *agent) reloadKubeletClient(ctx context.Context, written []string) {
	if !slices.Contains(written, kubeletClientPath) || slices.Contains(written, bundle.ManifestPath(bundle.APIServer)) ||
		!watch.Sleep(ctx, certificateCache) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, redialTimeout)
	defer cancel()
	if err := kube.RedialKubelet(ctx, a.Root, a.machine.ownAPIServer(), a.self.Name); err != nil {
		a.log.Info("the apiserver loads its new certificate at its next call to a kubelet", "cause", err)
	}
}
