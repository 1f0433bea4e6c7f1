package render

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
	"github.com/eyewall-k8s/eyewall/pkg/internal/corefile"
)

const (
	coreDNSName = "coredns"
	// coreDNSApp is the label by which network policies and monitoring charts find cluster DNS.
	coreDNSApp = "kube-dns"
	// coreDNSUser is the user of the upstream image.
	coreDNSUser = 65532
	// corefileAnnotation holds a Corefile other than the default, in the template of the pods that run it.
	corefileAnnotation = "eyewall.io/corefile"
	// coreDNSMinReady is in seconds. A CoreDNS that turns ready and then finds a forwarding loop exits within it.
	coreDNSMinReady = 5
)

func coreDNS(t *Target) ([]runtime.Object, error) {
	c, app := t.Configs.Addons, t.dnsApp()
	ports := []corev1.ContainerPort{
		{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP},
		tcpPort("dns-tcp", 53),
		tcpPort("metrics", 9153),
	}
	user := c.Components.CoreDNSSettings
	standard := corefileOf(c.Network.Domain, config.CoreDNSSettings{}, nil)
	extra, err := corefile.Split(user.ExtraConfig)
	if err != nil {
		return nil, fmt.Errorf("read components.coredns.extraConfig: %w", err)
	}
	wanted, shared := corefileOf(c.Network.Domain, user, extra), configMap(t.unshared(coreDNSName), map[string]string{"Corefile": standard})
	settings := configMapMount(shared.Name, "/etc/coredns")
	if wanted != standard {
		// Old pods reload the ConfigMap, and read it if they restart, so it never changes. Each pod carries any
		// other Corefile itself, and one that CoreDNS refuses stops only the pod that tries it.
		settings = annotationMount(corefileAnnotation, settings.MountPath, "Corefile")
		shared.Data["README"] = "This Corefile is not in use. CoreDNS reads the one in its pods' annotation " + corefileAnnotation +
			", which follows components.coredns in the cluster file.\n"
	}
	security := runAs(coreDNSUser)
	// An image that was rebuilt without its file capability can then still bind its port.
	security.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "53"}}
	pod := corev1.PodSpec{
		ServiceAccountName: coreDNSName,
		PriorityClassName:  clusterCritical,
		SecurityContext:    security,
		Affinity:           preferControllers(app),
		Tolerations:        tolerate(c.ControllerTaints()...),
		// CoreDNS forwards to the host's resolvers, not to itself.
		DNSPolicy: corev1.DNSDefault,
		Volumes:   volumes(settings),
		Containers: []corev1.Container{{
			Name:  coreDNSName,
			Image: image(c, coreDNSImage),
			// The program is not on the image's PATH, so the entrypoint has to start it.
			Args:            []string{"-conf", settings.MountPath + "/Corefile"},
			Ports:           ports,
			Resources:       requests("50m", "70Mi"),
			SecurityContext: confined(netBindService),
			LivenessProbe:   livenessProbe(httpGet(corev1.URISchemeHTTP, "", 8080, "/health")),
			ReadinessProbe:  readinessProbe(c, httpGet(corev1.URISchemeHTTP, "", 8181, "/ready")),
			VolumeMounts:    volumeMounts(settings),
		}},
	}
	var replicas int
	replicas, pod.TopologySpreadConstraints = coreDNSPlacement(t)
	pods := deployment(coreDNSName, replicas, podTemplate(app, nil, pod))
	t.inTier("control-plane", pods.Spec.Selector, &pods.Spec.Template)
	if wanted != standard {
		pods.Spec.Template.Annotations = map[string]string{corefileAnnotation: wanted}
		pods.Spec.MinReadySeconds = coreDNSMinReady
		// Why CoreDNS refused it then shows in the pod's status.
		pods.Spec.Template.Spec.Containers[0].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	}
	if replicas == 1 {
		// This rounds down to none, so the only pod goes once its successor is ready.
		pods.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("25%"))
	}
	objects := identity(coreDNSName,
		allow(corev1.GroupName, []string{"namespaces", "pods", "services"}, "list", "watch"),
		allow(discoveryv1.GroupName, []string{"endpointslices"}, "list", "watch"),
	)
	service := dnsService(t, ports)
	return append(objects, shared, service, pods), errors.Join(tune(user.Tuning, pods), patch(user.Tuning, service))
}

// coreDNSPlacement returns how many pods there are, and what keeps them from all sharing a node.
func coreDNSPlacement(t *Target) (int, []corev1.TopologySpreadConstraint) {
	c, app := t.Configs.Addons, t.dnsApp()
	switch stated := c.Components.CoreDNSSettings.Replicas; {
	case stated == 1, stated > 1 && t.SingleNode:
		return stated, nil
	case stated > 1:
		// One node may take all but one, which is what a rollout needs in order to go on while the others are cordoned or down.
		return stated, onSeveralNodes(app, stated-1)
	case lacks(c, coreDNSApart):
		return max(2, len(t.Controllers)), nil
	case t.SingleNode:
		// A second pod would be Pending for ever.
		return 1, onSeveralNodes(app, 1)
	case lacks(c, earlyDNSReplicas):
		return max(2, len(t.Controllers)), onSeveralNodes(app, 1)
	default:
		return max(2, len(t.Controllers), len(t.Servers)), onSeveralNodes(app, 1)
	}
}

func dnsService(t *Target, ports []corev1.ContainerPort) *corev1.Service {
	addresses := t.Configs.Addons.Network.DNSIPs()
	spec := corev1.ServiceSpec{
		Selector:       appSelector(t.dnsApp()).MatchLabels,
		ClusterIP:      addresses[0].String(),
		ClusterIPs:     texts(addresses),
		IPFamilyPolicy: new(corev1.IPFamilyPolicySingleStack),
	}
	if len(addresses) > 1 {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	for _, port := range ports {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	return &corev1.Service{
		TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Service"), ObjectMeta: appMeta(t.dnsServiceName(), t.dnsApp()), Spec: spec,
	}
}
