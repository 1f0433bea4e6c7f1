package render

import (
	"encoding/pem"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/config"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

func controllerManager(t *Target, n Node) (*pb.Spec, error) {
	c, ca := t.Configs.Managers, t.Keys.kubernetesCA()
	p := newComponent(n, bundle.ControllerManager, controllerManagerUser, c, c.ControllerManager)
	p.restartWithKubelet(t)
	args, trusted, err := managerFlags(p, ca, n, bundle.ControllerManagerPort)
	if err != nil {
		return nil, err
	}
	// The signer must be exactly one certificate, while the trusted set may be several.
	signer := p.reloadedFile("signer.pem", joinPEM(firstPEM(ca.Signer.Public), ca.Signer.Secret))
	args = append(args,
		"--cluster-name="+c.Name,
		"--controllers=*,tokencleaner",
		// At the default of 20 requests a second, its controllers take five seconds to start, at every failover too.
		"--kube-api-qps=200", "--kube-api-burst=400",
		"--use-service-account-credentials=true",
		"--service-account-private-key-file="+p.file("service-account.key", t.Keys.ServiceAccount.Signer.Secret),
		"--root-ca-file="+trusted,
		"--cluster-signing-cert-file="+signer,
		"--cluster-signing-key-file="+signer,
		"--cluster-signing-duration="+c.Certificates.KubeletLifetime.Std().String(),
		"--service-cluster-ip-range="+c.Network.ServiceCIDR.String(),
		"--cluster-cidr="+c.Network.PodCIDR.String(),
		// The routed network's subnets are Eyewall's to hand out.
		"--allocate-node-cidrs="+strconv.FormatBool(c.Network.Provider != config.Routed),
	)
	v4, _ := byFamily(c.Network.PodCIDR)
	switch size := strconv.Itoa(c.Network.NodeMaskSize); {
	case c.Network.NodeMaskSize == 0:
	case v4.IsValid():
		args = append(args, "--node-cidr-mask-size-ipv4="+size)
	default:
		args = append(args, "--node-cidr-mask-size-ipv6="+size)
	}
	if c.CloudProvider != "" {
		args = append(args, "--cloud-provider="+c.CloudProvider)
	}
	local := hostPort{n.localAddress(), bundle.ControllerManagerPort}
	return p.run(process{
		flags:     args,
		resources: requests("100m", "96Mi"),
		alive:     httpGet(corev1.URISchemeHTTPS, local.host, bundle.ControllerManagerPort, "/healthz"),
		healthy:   &pb.Endpoint{Url: local.https() + "/healthz", CaFile: CAFile},
	})
}

// firstPEM drops the other certificates that came with an inherited CA.
func firstPEM(data []byte) []byte {
	if block, rest := pem.Decode(data); block != nil {
		return data[:len(data)-len(rest)]
	}
	return data
}
