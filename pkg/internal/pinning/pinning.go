// Package pinning reads the settings by which a kubelet gives pods CPUs and memory of their own. The kubelet
// records what it has given out, and refuses to start on a record that was made under other settings. Plans
// and nodelet both ask this package whether a change is of that kind, so they agree on which nodes are drained.
package pinning

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	pb "github.com/eyewall-k8s/eyewall/proto/eyewall/v1"
)

// Settings hold a text for each of the kubelet's two managers, which is empty if that manager pins nothing.
// Hosts store the texts, so a change of their form would clear every host's checkpoints.
type Settings struct {
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
}

// Differs reports whether the step from one kubelet to the next changes what pods are pinned to.
func Differs(before, next *pb.Kubelet) bool {
	return before != nil && Of(before.GetConfig(), before.GetArgs()) != Of(next.GetConfig(), next.GetArgs())
}

type fields struct {
	CPUManagerPolicy, ReservedSystemCPUs, MemoryManagerPolicy string
	TopologyManagerPolicy, TopologyManagerScope               string
	CPUManagerPolicyOptions, TopologyManagerPolicyOptions     map[string]string
	KubeReserved, SystemReserved                              map[string]string
	ReservedMemory                                            []kubeletv1.MemoryReservation
}

// Of reads a KubeletConfiguration in JSON or YAML, and the flags that overrule it, each as --NAME=VALUE.
// What the kubelet would refuse counts as unset.
func Of(config []byte, args []string) (s Settings) {
	var f fields
	if data, err := yaml.YAMLToJSON(config); err == nil {
		_ = json.Unmarshal(data, &f)
	}
	memory := f.overrule(args)
	// Pods are admitted again when the kubelet starts, and a stricter topology may refuse what they hold.
	topology := fmt.Sprintf("topology=%s,%s,%v", unless(f.TopologyManagerPolicy, kubeletv1.NoneTopologyManagerPolicy),
		unless(f.TopologyManagerScope, kubeletv1.ContainerTopologyManagerScope), f.TopologyManagerPolicyOptions)
	if f.CPUManagerPolicy == "static" {
		s.CPU = fmt.Sprintf("reserved=%s options=%v %s", f.reservedCPUs(), f.CPUManagerPolicyOptions, topology)
	}
	if f.MemoryManagerPolicy == kubeletv1.StaticMemoryManagerPolicy {
		s.Memory = fmt.Sprintf("reserved=%v %s", memory, topology)
	}
	return s
}

// overrule applies flags, and returns the reserved memory as sorted texts such as "0:memory=1048576".
func (f *fields) overrule(args []string) (memory []string) {
	texts := map[string]*string{
		"--cpu-manager-policy": &f.CPUManagerPolicy, "--reserved-cpus": &f.ReservedSystemCPUs, "--memory-manager-policy": &f.MemoryManagerPolicy,
		"--topology-manager-policy": &f.TopologyManagerPolicy, "--topology-manager-scope": &f.TopologyManagerScope,
	}
	tables := map[string]*map[string]string{
		"--cpu-manager-policy-options": &f.CPUManagerPolicyOptions, "--topology-manager-policy-options": &f.TopologyManagerPolicyOptions,
		"--kube-reserved": &f.KubeReserved, "--system-reserved": &f.SystemReserved,
	}
	given := map[string]bool{}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		switch name = strings.ReplaceAll(name, "_", "-"); {
		case texts[name] != nil:
			*texts[name] = value
		case tables[name] != nil:
			// The first use of such a flag replaces the field, and later ones add to it.
			if !given[name] {
				given[name], *tables[name] = true, map[string]string{}
			}
			addPairs(*tables[name], value)
		case name == "--reserved-memory":
			f.ReservedMemory, memory = nil, append(memory, memoryOfFlag(value)...)
		}
	}
	for _, node := range f.ReservedMemory {
		for kind, amount := range node.Limits {
			memory = append(memory, fmt.Sprintf("%d:%s=%d", node.NumaNode, kind, amount.Value()))
		}
	}
	slices.Sort(memory)
	return memory
}

func addPairs(table map[string]string, list string) {
	for pair := range strings.SplitSeq(list, ",") {
		if key, value, found := strings.Cut(pair, "="); found {
			table[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
}

func memoryOfFlag(value string) (memory []string) {
	for reservation := range strings.SplitSeq(value, ";") {
		node, list, _ := strings.Cut(reservation, ":")
		limits := map[string]string{}
		addPairs(limits, list)
		for kind, amount := range limits {
			memory = append(memory, fmt.Sprintf("%s:%s=%d", strings.TrimSpace(node), kind, quantity(amount).Value()))
		}
	}
	return memory
}

// reservedCPUs names the CPUs that no pod can have to itself, or else counts them. The kubelet rounds up to whole ones.
func (f *fields) reservedCPUs() string {
	if f.ReservedSystemCPUs != "" {
		return "cpus:" + f.ReservedSystemCPUs
	}
	total := quantity(f.KubeReserved["cpu"])
	total.Add(*quantity(f.SystemReserved["cpu"]))
	return fmt.Sprint(total.Value())
}

func quantity(text string) *resource.Quantity {
	q, _ := resource.ParseQuantity(text)
	return &q
}

// unless makes a default that is spelt out the same as one that is not.
func unless(value, usual string) string {
	if value == usual {
		return ""
	}
	return value
}
