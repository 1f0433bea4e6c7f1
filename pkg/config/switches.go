package config

import (
	"errors"
	"fmt"
	"strings"
)

// The names of the built-in switches.
const (
	CoreDNSSwitch     = "coredns"
	KubeProxySwitch   = "kube-proxy"
	CNISwitch         = "cni"
	AggregationSwitch = "aggregation"
)

// Switch is something that `ctl component` turns on and off.
type Switch struct {
	Name string
	Toggle
	// Addon is true for one of the user's addons.
	Addon bool
}

// Switches lists the built-in components, then the user's addons.
func (c *Cluster) Switches() []Switch {
	cni := c.Components.CNI
	cni.Enable = cni.Enable && c.Network.Provider != NoNetwork
	switches := []Switch{
		{Name: CoreDNSSwitch, Toggle: c.Components.CoreDNS},
		{Name: KubeProxySwitch, Toggle: c.Components.KubeProxy.Toggle},
		{Name: CNISwitch, Toggle: cni},
		{Name: AggregationSwitch, Toggle: Toggle{Enable: c.APIServer.Aggregation}},
	}
	for _, addon := range c.Addons {
		switches = append(switches, Switch{Name: addon.Name, Toggle: addon.Toggle, Addon: true})
	}
	return switches
}

// Switched returns c with one switch set. The name kubeProxy stands for kube-proxy.
func (c *Cluster) Switched(name string, to Toggle) (*Cluster, error) {
	path := map[string]string{
		CoreDNSSwitch: "components.coredns", KubeProxySwitch: "components.kubeProxy", "kubeProxy": "components.kubeProxy",
		CNISwitch: "components.cni",
	}[name]
	var names []string
	for _, s := range c.Switches() {
		if names = append(names, s.Name); s.Addon && s.Name == name {
			path = `addons["` + name + `"]`
		}
	}
	switch {
	case to.Enable && to.Keep:
		return nil, errors.New("keep is for disabling; enabling takes a component's objects back")
	case name == AggregationSwitch && to.Keep:
		return nil, errors.New("aggregation is a set of flags and has no objects to keep; leave --keep out")
	case name == AggregationSwitch:
		return Set(c, []string{fmt.Sprint("apiServer.aggregation=", to.Enable)})
	case name == CNISwitch && to.Enable && c.Network.Provider == NoNetwork:
		return nil, errors.New("network.provider is none, so there is no CNI to enable; install one as an addon")
	case path == "":
		return nil, fmt.Errorf("there is no component %.80q; the cluster has %s", name, strings.Join(names, ", "))
	}
	return Set(c, []string{fmt.Sprint(path, ".enable=", to.Enable), fmt.Sprint(path, ".keep=", to.Keep)})
}
