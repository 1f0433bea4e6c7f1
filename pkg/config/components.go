package config

import (
	"bytes"
	"encoding/json"
)

// componentSections is Components as a file and JSON have it: one section for each component.
type componentSections struct {
	CoreDNS   coreDNSSection `json:"coredns"`
	KubeProxy KubeProxy      `json:"kubeProxy"`
	CNI       cniSection     `json:"cni"`
}

type coreDNSSection struct {
	Toggle
	CoreDNSSettings
}

type cniSection struct {
	Toggle
	Tuning
}

func (c Components) sections() componentSections {
	return componentSections{coreDNSSection{c.CoreDNS, c.CoreDNSSettings}, c.KubeProxy, cniSection{c.CNI, c.CNITuning}}
}

// MarshalJSON puts each component's settings beside its toggle.
func (c Components) MarshalJSON() ([]byte, error) { return encodeJSON(c.sections()), nil }

// UnmarshalJSON lays what MarshalJSON returned over c. It refuses a field that it does not know.
func (c *Components) UnmarshalJSON(data []byte) error {
	s := c.sections()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return err
	}
	*c = Components{
		CoreDNS: s.CoreDNS.Toggle, CoreDNSSettings: s.CoreDNS.CoreDNSSettings, KubeProxy: s.KubeProxy, CNI: s.CNI.Toggle, CNITuning: s.CNI.Tuning,
	}
	return nil
}
