// Package predecessor reads the CoreDNS and the kube-proxy that another tool installed: what a cluster file can
// carry of them, and what Eyewall's own would change. Of a Corefile, its sentences quote only the names of directives and zones.
package predecessor

import (
	"encoding/json"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/eyewall-k8s/eyewall/pkg/config"
)

// Objects are those of the running cluster. Each is zero if it has none.
type Objects struct {
	CoreDNS  *appsv1.Deployment
	Corefile string
	// KubeProxyConfig is the file that the DaemonSet's --config names.
	KubeProxy       *appsv1.DaemonSet
	KubeProxyConfig string
}

// Settings returns CoreDNS and kube-proxy disabled, with the settings that make them behave as the cluster's own do once
// they are enabled. Each note names something that the settings cannot carry.
func Settings(o Objects, domain string) (c config.Components, notes []string) {
	c.CNI.Enable = true
	note := func(component string, losses []string) {
		for _, loss := range losses {
			notes = append(notes, fmt.Sprintf("once you enable %s: %s", component, loss))
		}
	}
	if o.CoreDNS != nil {
		pod := &o.CoreDNS.Spec.Template.Spec
		settings, losses := carryCorefile(o.Corefile, domain)
		if !loads(config.Components{CoreDNSSettings: settings}, domain) {
			settings, losses = config.CoreDNSSettings{}, []string{"the cluster file does not take this Corefile, so write its settings yourself"}
		}
		settings.Replicas = min(int(ptr.Deref(o.CoreDNS.Spec.Replicas, 1)), mostReplicas)
		settings.Resources = customResources(pod, config.Resources{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("70Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("170Mi")},
		})
		c.CoreDNSSettings = settings
		note(config.CoreDNSSwitch, append(losses, podLosses(pod, &corev1.PodSpec{})...))
	}
	if o.KubeProxy != nil {
		pod := &o.KubeProxy.Spec.Template.Spec
		proxy := ReadProxy(pod, o.KubeProxyConfig)
		c.KubeProxy.Mode, c.KubeProxy.Config = proxy.Mode, proxy.overlay()
		losses := proxy.unread
		if !loads(config.Components{KubeProxy: c.KubeProxy}, domain) {
			c.KubeProxy.Config, losses = nil, []string{"the cluster file does not take its configuration, so write its settings yourself"}
		}
		if address, set := proxy.fields["healthzBindAddress"]; set {
			losses = append(losses, "healthzBindAddress goes from "+address+" to the default")
		}
		c.KubeProxy.Resources = customResources(pod, config.Resources{})
		note(config.KubeProxySwitch, append(losses, podLosses(pod, &corev1.PodSpec{})...))
	}
	return c, notes
}

// mostReplicas is the most that a cluster file takes.
const mostReplicas = 100

// loads keeps a component that is off from making a whole generated file invalid.
func loads(c config.Components, domain string) bool {
	components, err := json.Marshal(c)
	if err == nil {
		const file = "apiVersion: %s\nkind: %s\nname: any\nkubernetesVersion: v1.34.0\nnetwork: {domain: %q}\ncomponents: %s\n"
		_, err = config.Load(fmt.Appendf(nil, file, config.APIVersion, config.Kind, domain, components), config.Options{})
	}
	return err == nil
}

// customResources returns those of the main container, unless they are what the tool gives it.
func customResources(pod *corev1.PodSpec, stock config.Resources) config.Resources {
	has := mainContainer(pod).Resources
	own := config.Resources{Requests: maps.Clone(has.Requests), Limits: maps.Clone(has.Limits)}
	if equality.Semantic.DeepEqual(own, stock) {
		return config.Resources{}
	}
	return own
}
