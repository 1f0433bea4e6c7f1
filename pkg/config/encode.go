package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/eyewall-k8s/eyewall/pkg/config/internal/document"
)

// JSON returns the form that is stored and sent. Clusters that were loaded from files of equal
// meaning give equal bytes.
func (c *Cluster) JSON() []byte {
	c = c.Clone()
	c.fillEmpty()
	return encodeJSON(c)
}

// FromJSON decodes what JSON returned. It checks no rule, so that a revision which an earlier release
// stored always opens. It refuses a field that it does not know, which it could only drop.
func FromJSON(data []byte) (*Cluster, error) {
	var c Cluster
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&c); err != nil {
		return nil, fmt.Errorf("decode a stored cluster config: %w; if a newer release wrote it, run that one", err)
	}
	return &c, nil
}

// YAML returns a cluster file that states every field.
func (c *Cluster) YAML() []byte { return document.Write(c.tree()) }

// tree returns the JSON form as nodes, with fields in the order of their declaration.
func (c *Cluster) tree() *yaml.Node {
	docs, problems := document.Parse(string(c.JSON()), document.Options{MaxValues: math.MaxInt32})
	if len(docs) != 1 {
		panic(fmt.Sprintf("config: a Cluster's own JSON does not parse: %v", problems))
	}
	return docs[0]
}

// encodeJSON panics on failure, which takes a value that no input can produce, such as a Config
// field that a caller filled with something other than JSON.
func encodeJSON(value any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("config: encode %T: %v", value, err))
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// Clone returns a copy that shares nothing mutable with c. Texts are not copied, so it is cheap.
func (c *Cluster) Clone() *Cluster {
	if c == nil {
		return nil
	}
	d := *c
	if c.APIServer.LocalProxy != nil {
		d.APIServer.LocalProxy = new(*c.APIServer.LocalProxy)
	}
	detach(&d.APIServer.Hosts)
	detach(&d.APIServer.ExtraSANs)
	detach(&d.APIServer.OIDC.Scopes)
	d.APIServer.OIDC.RequiredClaims = maps.Clone(d.APIServer.OIDC.RequiredClaims)
	detach(&d.PodSecurity.ExemptNamespaces)
	d.Components.CoreDNSSettings.detach()
	for _, t := range d.tunings() {
		detachTuning(t.Tuning)
	}
	for _, pod := range d.controlPlane() {
		detach(&pod.ExtraArgs)
		detach(&pod.ExtraFiles)
		detach(&pod.ExtraVolumes)
		pod.ExtraEnv = maps.Clone(pod.ExtraEnv)
	}
	detach(&d.NodePools)
	for i := range d.NodePools {
		d.NodePools[i].Labels = maps.Clone(d.NodePools[i].Labels)
		detach(&d.NodePools[i].Taints)
		if stated := d.NodePools[i].DefaultTaint; stated != nil {
			d.NodePools[i].DefaultTaint = new(*stated)
		}
	}
	for _, layer := range d.kubeletLayers() {
		detach(&layer.Config)
		detach(&layer.ExtraArgs)
	}
	detach(&d.Network.PodCIDR)
	detach(&d.Network.ServiceCIDR)
	detach(&d.Components.KubeProxy.Config)
	detach(&d.DaemonSetTolerations)
	d.Images.Overrides = maps.Clone(d.Images.Overrides)
	detach(&d.Registries)
	for i := range d.Registries {
		detach(&d.Registries[i].Mirrors)
	}
	detach(&d.StaticPods)
	for i := range d.StaticPods {
		detach(&d.StaticPods[i].Pools)
	}
	detach(&d.Addons)
	for i := range d.Addons {
		a := &d.Addons[i]
		detach(&a.Files)
		detach(&a.DependsOn)
		detach(&a.Ignore)
		for j := range a.Ignore {
			detach(&a.Ignore[j].Fields)
		}
		a.detachChart()
	}
	return &d
}

func detach[S ~[]E, E any](s *S) { *s = slices.Clone(*s) }

// fillEmpty replaces nil lists, maps and raw objects by empty ones, so that "none" has one spelling.
func (c *Cluster) fillEmpty() {
	c.dropEmptySettings()
	emptyList(&c.APIServer.Hosts)
	for _, pod := range c.controlPlane() {
		emptyList(&pod.ExtraArgs)
		emptyList(&pod.ExtraFiles)
		emptyList(&pod.ExtraVolumes)
		emptyMap(&pod.ExtraEnv)
	}
	emptyList(&c.NodePools)
	for i := range c.NodePools {
		emptyMap(&c.NodePools[i].Labels)
		emptyList(&c.NodePools[i].Taints)
	}
	for _, layer := range c.kubeletLayers() {
		emptyObject(&layer.Config)
		emptyList(&layer.ExtraArgs)
	}
	emptyObject(&c.Components.KubeProxy.Config)
	emptyList(&c.DaemonSetTolerations)
	emptyMap(&c.Images.Overrides)
	emptyList(&c.StaticPods)
	for i := range c.StaticPods {
		emptyList(&c.StaticPods[i].Pools)
	}
	emptyList(&c.Addons)
}

func emptyList[E any](list *[]E) {
	if *list == nil {
		*list = []E{}
	}
}

func emptyMap(m *map[string]string) {
	if *m == nil {
		*m = map[string]string{}
	}
}

func emptyObject(raw *json.RawMessage) {
	if len(*raw) == 0 || string(*raw) == "null" {
		*raw = json.RawMessage("{}")
	}
}
