package render

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Host renders what is n's alone: its kubelet's identity, its certificates, its share of the routed
// network and, on a controller, the control plane.
func Host(t *Target, n Node) (*pb.Spec, error) {
	if len(n.Addresses) == 0 {
		return nil, fmt.Errorf("render node %s: it has no address", n.Name)
	}
	spec := &pb.Spec{
		Kubelet:      nodeKubelet(t.Configs.Kubelet, n),
		Certificates: hostCertificates(t, n),
		Network:      nodeNetwork(t.Configs.Kubelet, n),
	}
	if n.Pool != config.ControllerPool || n.Etcd == nil {
		return spec, nil
	}
	components := []func(*Target, Node) (*pb.Spec, error){etcd}
	if !n.Etcd.Learner {
		components = append(components, apiServer, controllerManager, scheduler)
	}
	spec.Directories = []*pb.Directory{{Path: extraDir, Mode: 0o700}}
	for _, render := range components {
		piece, err := render(t, n)
		if err != nil {
			return nil, fmt.Errorf("render the control plane of %s: %w", n.Name, err)
		}
		proto.Merge(spec, piece)
	}
	return spec, nil
}

// hostCertificates describes the leaves of the kubelet and of nodelet.
func hostCertificates(t *Target, n Node) []*pb.Certificate {
	c, ca := t.Configs.Kubelet, t.Keys.kubernetesCA()
	isController := n.Pool == config.ControllerPool
	// A host picks its own name, so as a DNS name it could claim to be the apiserver.
	leaves := []*pb.Certificate{ca.sign(c, &pb.Certificate{
		Path: KubeletServingFile, CommonName: "eyewall:kubelet:" + n.Name, IpAddresses: texts(n.Addresses), Server: true,
	})}
	if isController || c.APIServer.UsesLocalProxy() {
		leaves = append(leaves, ca.sign(c, &pb.Certificate{
			Path: HealthClientFile, CommonName: "eyewall:health:" + n.Name, Client: true,
		}))
	}
	if isController {
		// Only system:masters can write the first bindings of a new cluster, or repair deleted ones.
		leaves = append(leaves, ca.sign(c, &pb.Certificate{
			Path: ApplierClientFile, CommonName: "eyewall:applier:" + n.Name, Organizations: []string{"system:masters"}, Client: true,
		}))
	}
	return leaves
}
