package render

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Host renders what is n's alone: its kubelet's identity, its certificates, its share of the routed
// network and, on a controller, the control plane.
func Host(t *Target, n Node) (*pb.Spec, error) {
	if len(n.Addresses) == 0 {
		return nil, fmt.Errorf("render node %s: it has no address", n.Name)
	}
	if t.Stage == adoption.Watching {
		return &pb.Spec{}, nil
	}
	spec := &pb.Spec{
		Kubelet:      nodeKubelet(t.Configs.Kubelet, n),
		Certificates: hostCertificates(t, n),
		Network:      nodeNetwork(t.Configs.Kubelet, n),
	}
	if count := n.Restarts[bundle.Kubelet]; count > 0 {
		shared, err := poolKubelet(t, poolOf(t.Configs.Kubelet, n.Pool))
		if err != nil {
			return nil, err
		}
		spec.Kubelet.RestartHash = fingerprint(shared.GetRestartHash(), fmt.Sprint(count))
	}
	if n.Pool == config.ControllerPool && n.Etcd != nil && t.Stage != adoption.Kubelets {
		if err := addControlPlane(spec, t, n); err != nil {
			return nil, err
		}
	}
	if n.Pool == config.ControllerPool {
		addVirtualIP(spec, t, n)
	}
	if n.Rebuilding {
		spec.EtcdData = &pb.EtcdDataOrder{Aside: n.EtcdAside}
	}
	for _, leaf := range spec.GetCertificates() {
		leaf.Renewal = t.Renewal
	}
	return spec, nil
}

func addControlPlane(spec *pb.Spec, t *Target, n Node) error {
	components := []func(*Target, Node) (*pb.Spec, error){etcd}
	if !n.Etcd.Learner {
		components = append(components, apiServer, controllerManager, scheduler)
	}
	spec.Directories = []*pb.Directory{{Path: extraDir, Mode: 0o700}}
	for _, render := range components {
		piece, err := render(t, n)
		if err != nil {
			return fmt.Errorf("render the control plane of %s: %w", n.Name, err)
		}
		proto.Merge(spec, piece)
	}
	return nil
}

// hostCertificates describes the leaves of the kubelet and of nodelet.
func hostCertificates(t *Target, n Node) []*pb.Certificate {
	c, ca := t.Configs.Kubelet, t.Keys.kubernetesCA()
	isController := n.Pool == config.ControllerPool
	// A host picks its own name, so as a DNS name it could claim to be the apiserver.
	leaves := []*pb.Certificate{ca.sign(c, &pb.Certificate{
		Path: KubeletServingFile, CommonName: "eyewall:kubelet:" + n.Name, IpAddresses: texts(n.Addresses), Server: true,
		Component: bundle.Kubelet, Socket: n.socket(bundle.KubeletPort),
	})}
	if c.Kubelet.HostBound() {
		leaves = append(leaves, bootstrapCertificate(t, n))
	}
	if isController || c.APIServer.UsesLocalProxy() {
		leaves = append(leaves, ca.sign(c, &pb.Certificate{
			Path: HealthClientFile, CommonName: "eyewall:health:" + n.Name, Client: true, Component: bundle.Nodelet,
		}))
	}
	if isController {
		// Only system:masters can write the first bindings of a new cluster, or repair deleted ones.
		leaves = append(leaves, ca.sign(c, &pb.Certificate{
			Path: ApplierClientFile, CommonName: "eyewall:applier:" + n.Name, Organizations: []string{AdminGroup}, Client: true,
			Component: bundle.Nodelet,
		}))
	}
	return leaves
}
