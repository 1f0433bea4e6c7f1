package render

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

const (
	coreDNSName = "coredns"
	// coreDNSApp is the label by which network policies and monitoring charts find cluster DNS.
	coreDNSApp = "kube-dns"
	// coreDNSUser is the user of the upstream image.
	coreDNSUser = 65532
)

// corefile takes the cluster's domain. Answers about the cluster come from memory, so caching them
// would only delay a new Service.
const corefile = `.:53 {
    errors
    log . {
        class error
    }
    health {
        lameduck 5s
    }
    ready
    kubernetes %[1]s in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30 {
        disable success %[1]s
        disable denial %[1]s
    }
    loop
    reload
    loadbalance
}
`

func coreDNS(t *Target) ([]runtime.Object, error) {
	c := t.Configs.Addons
	ports := []corev1.ContainerPort{
		{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP},
		tcpPort("dns-tcp", 53),
		tcpPort("metrics", 9153),
	}
	settings := configMapMount(coreDNSName, "/etc/coredns")
	security := runAs(coreDNSUser)
	// An image that was rebuilt without its file capability can then still bind its port.
	security.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "53"}}
	pod := corev1.PodSpec{
		ServiceAccountName: coreDNSName,
		PriorityClassName:  clusterCritical,
		SecurityContext:    security,
		Affinity:           preferControllers(coreDNSApp),
		Tolerations:        tolerate(config.ControllerTaint),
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
	replicas := max(2, len(t.Controllers))
	if !lacks(c, coreDNSApart) {
		pod.TopologySpreadConstraints = onSeveralNodes(coreDNSApp)
		if t.SingleNode {
			// A second pod would be Pending for ever.
			replicas = 1
		}
	}
	pods := deployment(coreDNSName, replicas, podTemplate(coreDNSApp, nil, pod))
	if replicas == 1 {
		// This rounds down to none, so the only pod goes once its successor is ready.
		pods.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("25%"))
	}
	objects := identity(coreDNSName,
		allow(corev1.GroupName, []string{"namespaces", "pods", "services"}, "list", "watch"),
		allow(discoveryv1.GroupName, []string{"endpointslices"}, "list", "watch"),
	)
	return append(objects,
		configMap(coreDNSName, map[string]string{"Corefile": fmt.Sprintf(corefile, c.Network.Domain)}),
		dnsService(c.Network, ports),
		pods,
	), nil
}

func dnsService(network config.Network, ports []corev1.ContainerPort) *corev1.Service {
	addresses := network.DNSIPs()
	spec := corev1.ServiceSpec{
		Selector:       appSelector(coreDNSApp).MatchLabels,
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
	return &corev1.Service{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Service"), ObjectMeta: appMeta(coreDNSName, coreDNSApp), Spec: spec}
}
