package render

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
	"github.com/eyewall-k8s/eyewall/pkg/kubeconfig"
	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Pool renders all that the hosts of a pool share. An unknown pool renders as the default one.
// Its only secrets are the passwords of registries and, if it is shared, the bootstrap token.
func Pool(t *Target, pool string) (*pb.Spec, error) {
	c := t.Configs.Kubelet
	settings := poolOf(c, pool)
	if t.Stage == adoption.Watching {
		return watchOnly(t, settings.Name), nil
	}
	kubelet, err := poolKubelet(t, settings)
	if err != nil {
		return nil, fmt.Errorf("render the kubelet of pool %s: %w", settings.Name, err)
	}
	// The kubelet copies the CA from this file once, so only a path lets it follow a rotation.
	start := kubeconfig.Config{Cluster: c.Name, User: BootstrapUser, Server: kubelet.GetServer(), CAFile: CAFile}
	if c.Kubelet.HostBound() {
		start.CertificateFile, kubelet.BootstrapCertificate = bootstrapCertificateFile, bootstrapCertificateFile
	} else {
		token := t.Keys.BootstrapToken.Signer
		start.Token, kubelet.TokenId = string(token.Secret), string(token.Public)
	}
	bootstrap, err := start.YAML()
	if err != nil {
		return nil, err
	}
	pods, err := userStaticPods(c, settings.Name)
	if err != nil {
		return nil, err
	}
	spec := &pb.Spec{
		Directories: []*pb.Directory{
			{Path: bundle.KubernetesDir, Mode: 0o755},
			{Path: bundle.ManifestDir, Mode: 0o700},
			{Path: bundle.PKIDir, Mode: 0o700},
		},
		Files: []*pb.File{
			{Path: CAFile, Content: t.Keys.Kubernetes.trusted(), Mode: 0o644},
			{Path: bundle.BootstrapKubeconfig, Content: bootstrap, Mode: 0o600},
		},
		StaticPods: pods,
		Kubelet:    kubelet,
		Servers:    slices.Clone(t.Servers),

		Requirements: bundledRequirements(c, settings.Name),
	}
	if spec.Registries = registries(t); len(c.Registries) == 0 {
		// Only preflight would read it, which is not worth a bundle that older nodelets refuse.
		spec.Requirements.SandboxImage = ""
	}
	spec.Files = append(spec.Files, logindFiles(c, kubelet)...)
	if c.Rollout.Soak != 0 {
		spec.Soak = durationpb.New(c.Rollout.Soak.Std())
	}
	spec.Trust, spec.Adoption = eyewallTrust(t), adoptionOrder(t, settings.Name)
	if t.usesLocalProxy(c) {
		spec.Proxy = &pb.Proxy{}
		for _, controller := range t.Controllers {
			spec.Proxy.Apiservers = append(spec.Proxy.Apiservers, apiServerEndpoint(controller, "", HealthClientFile))
		}
	}
	return spec, nil
}

// eyewallTrust returns nil offline.
func eyewallTrust(t *Target) *pb.EyewallTrust {
	if own := t.Keys.Eyewall; len(own.Accepted) > 0 {
		return &pb.EyewallTrust{Accepted: own.trusted(), Signer: own.Signer.Public}
	}
	return nil
}
