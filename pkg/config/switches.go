package config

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
