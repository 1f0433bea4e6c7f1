package takeover

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/adoption"
)

func toolNamed(name string) (tool, error) {
	switch name {
	case adoption.Kubeadm:
		return kubeadm(), nil
	case adoption.Typhoon:
		return typhoon(), nil
	default:
		return tool{}, fmt.Errorf("--from %q is no tool that Eyewall knows; write %s or %s", name, adoption.Kubeadm, adoption.Typhoon)
	}
}

func kubeadm() tool {
	return tool{
		kubeconfigs: []string{bundle.KubernetesDir + "/admin.conf", bundle.KubernetesDir + "/super-admin.conf"},
		readHost:    readKubeadmKeys,
		readCluster: readKubeadmConfig,
		findKey: func(certificate string) string {
			return "put it at " + keyBeside(certificate) + " on this host, from where it may go again after `controlplane-d adopt -f`"
		},
		upgrade: "`kubeadm upgrade`",
	}
}

func keyBeside(certificate string) string { return strings.TrimSuffix(certificate, ".crt") + ".key" }

func readKubeadmKeys(o Options, f *Facts) {
	for _, ca := range authorities() {
		if certificate := f.onHost(bundle.APIServer, f.flags(bundle.APIServer).value(ca.flag)); certificate != "" {
			// One that cannot be read is told as a CA with no key.
			if key, err := o.readFile(keyBeside(certificate)); err == nil {
				f.PrivateKeys = append(f.PrivateKeys, key)
			}
		}
	}
}

// readKubeadmConfig takes only what the manifests cannot tell. People edit those by hand, so the rest may be out of date.
func readKubeadmConfig(ctx context.Context, get func(context.Context, string, any) error, f *Facts) {
	var stored corev1.ConfigMap
	var settings struct {
		ClusterName          string `json:"clusterName"`
		ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	}
	err := get(ctx, systemCore+"configmaps/kubeadm-config", &stored)
	switch {
	case errors.Is(err, errNotFound):
		f.obstaclef("kube-system has no ConfigMap kubeadm-config; if Typhoon made this cluster, add --from typhoon, " +
			"and else restore it with `kubeadm init phase upload-config kubeadm`")
	case err != nil:
		f.obstaclef("the ConfigMap kubeadm-config could not be read (%v); bring the cluster back to health first", err)
	case yaml.Unmarshal([]byte(stored.Data["ClusterConfiguration"]), &settings) != nil:
		f.obstaclef("the ConfigMap kubeadm-config is damaged; restore it with `kubeadm init phase upload-config kubeadm`")
	}
	if settings.ClusterName != "" {
		f.Name = settings.ClusterName
	}
	if settings.ControlPlaneEndpoint != "" {
		f.Endpoint = settings.ControlPlaneEndpoint
	}
}
