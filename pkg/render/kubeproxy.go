package render

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeproxyv1 "k8s.io/kube-proxy/config/v1alpha1"

	"github.com/eyewall-k8s/eyewall/pkg/bundle"
	"github.com/eyewall-k8s/eyewall/pkg/internal/yamltext"
)

const (
	kubeProxyName = "kube-proxy"
	// kubeProxyMinReady is in seconds. A kube-proxy that answers and then exits does so within it.
	kubeProxyMinReady = 3
)

func kubeProxy(t *Target) ([]runtime.Object, error) {
	c := t.Configs.Addons
	// With no kubeconfig, kube-proxy uses its service account and the server in its environment.
	doc, err := componentConfig(&kubeproxyv1.KubeProxyConfiguration{
		TypeMeta:           typeMeta(kubeproxyv1.SchemeGroupVersion, "KubeProxyConfiguration"),
		Mode:               kubeproxyv1.ProxyMode(c.Components.KubeProxy.Mode),
		ClusterCIDR:        c.Network.PodCIDR.String(),
		MetricsBindAddress: hostPort{"0.0.0.0", bundle.KubeProxyMetricsPort}.String(),
	}, c.Components.KubeProxy.Config)
	if err != nil {
		return nil, err
	}
	file, err := yamltext.Marshal(doc)
	if err != nil {
		return nil, err
	}
	settings := configMap(t.unshared(kubeProxyName), map[string]string{"config.yaml": string(file)})
	// Unlike /healthz, /livez keeps passing while the Node is being deleted.
	alive := httpGet(corev1.URISchemeHTTP, "", bundle.KubeProxyHealthPort, "/livez")

	const configDir = "/etc/kube-proxy"
	mounts := append([]mount{configMapMount(settings.Name, configDir), kernelModules(), xtablesLock()}, systemTrust()...)
	pod := corev1.PodSpec{
		Volumes: volumes(mounts...),
		Containers: []corev1.Container{{
			Name:      kubeProxyName,
			Image:     image(c, kubeProxyImage),
			Command:   []string{kubeProxyName, "--config=" + configDir + "/config.yaml", "--hostname-override=$(NODE_NAME)"},
			Env:       append(serverEnv(t), fieldEnv("NODE_NAME", "spec.nodeName")),
			Ports:     []corev1.ContainerPort{tcpPort("metrics", metricsPort(doc)), tcpPort("health", bundle.KubeProxyHealthPort)},
			Resources: requests("25m", "32Mi"),
			// It writes to /proc/sys, which no set of capabilities makes writable.
			SecurityContext:          &corev1.SecurityContext{Privileged: new(true)},
			StartupProbe:             startupProbe(alive),
			LivenessProbe:            livenessProbe(alive),
			VolumeMounts:             volumeMounts(mounts...),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	daemon := nodeDaemon(c, kubeProxyName, settings, pod)
	t.inTier("node", daemon.Spec.Selector, &daemon.Spec.Template)
	if !lacks(c, kubeProxyReadiness) {
		daemon.Spec.MinReadySeconds = kubeProxyMinReady
		ready := readinessProbe(c, alive)
		if lacks(c, patientReadiness) {
			ready = &corev1.Probe{ProbeHandler: alive, PeriodSeconds: 1}
		}
		daemon.Spec.Template.Spec.Containers[0].ReadinessProbe = ready
	}
	return []runtime.Object{
		serviceAccount(kubeProxyName),
		clusterRoleBinding("eyewall:kube-proxy", "system:node-proxier", accountSubject(kubeProxyName)),
		settings,
		daemon,
	}, tune(c.Components.KubeProxy.Tuning, daemon)
}

// metricsPort follows a user's overlay, in which an address with no port means the usual one.
func metricsPort(settings document) int32 {
	text, _ := settings["metricsBindAddress"].(string)
	if bound, err := netip.ParseAddrPort(text); err == nil {
		return int32(bound.Port())
	}
	return bundle.KubeProxyMetricsPort
}
